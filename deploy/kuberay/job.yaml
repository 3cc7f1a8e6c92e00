# One command on the cluster of cluster.yaml. See docs/deploying.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rayscreen-train
spec:
  entrypoint: python /opt/rayscreen/jobs/train.py raadnet s3://lab/scans s3://lab/model # edit
  clusterSelector: {ray.io/cluster: rayscreen}
  submissionMode: HTTPMode # The operator submits it, with the cluster's token.
