# A cluster for training and batches, which grows from no workers. See docs/deploying.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rayscreen
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token} # KubeRay makes a secret for Ray's own token.
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"} # It runs the drivers, and no work.
    template:
      spec:
        restartPolicy: Never # The second autoscaler needs this, and KubeRay replaces a pod that ends.
        containers:
          - name: head
            image: &image rayscreen:0.6.0 # edit
            env:
              - name: RAYSCREEN_MAY_GROW_TO # edit with the groups below
                value: "[{nodes: 8, CPU: 16}, {nodes: 4, CPU: 16, GPU: 2}]"
            envFrom: &storage
              - secretRef: {name: rayscreen-s3, optional: true} # AWS_* variables
            resources:
              limits: {cpu: "4", memory: 16Gi}
            readinessProbe: &ready
              httpGet: {path: /api/healthz, port: 52365}
              periodSeconds: 5
              timeoutSeconds: 5
              failureThreshold: 12
            livenessProbe: &alive
              <<: *ready
              initialDelaySeconds: 60
              failureThreshold: 120
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: *image
              envFrom: *storage
              resources:
                limits: {cpu: "16", memory: 32Gi}
              readinessProbe: *ready
              livenessProbe: *alive
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: *image
              envFrom: *storage
              resources:
                limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "2"}
              readinessProbe: *ready
              livenessProbe: *alive
