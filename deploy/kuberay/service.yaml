# The screening service in one pod, with a volume for its models and one for its records. See docs/deploying.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rayscreen-records
spec:
  accessModes: [ReadWriteOnce] # The review store is SQLite, which needs a disk and not a network share.
  resources:
    requests: {storage: 50Gi}
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: rayscreen-service
spec:
  upgradeStrategy: {type: None} # A second cluster could not mount the records beside this one.
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: rayscreen
        import_path: rayscreen.service.graph:application
        args: # edit; docs/serving.md has all the keys
          body: /models/body
          audit: /records/audit.jsonl
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      template:
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
          containers:
            - name: head
              image: rayscreen:0.6.0 # edit
              env:
                - name: RAYSCREEN_TOKEN
                  valueFrom:
                    secretKeyRef: {name: rayscreen-token, key: token}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: "4", memory: 12Gi}
              # These ask Ray. KubeRay deploys the service only into a ready pod, so they cannot ask its /healthz.
              readinessProbe: &ready
                httpGet: {path: /api/healthz, port: 52365}
                periodSeconds: 5
                timeoutSeconds: 5
                failureThreshold: 12
              livenessProbe:
                <<: *ready
                initialDelaySeconds: 60
                failureThreshold: 24
              volumeMounts:
                - {name: records, mountPath: /records}
                - {name: models, mountPath: /models, readOnly: true}
          volumes:
            - name: records
              persistentVolumeClaim: {claimName: rayscreen-records}
            - name: models
              persistentVolumeClaim: {claimName: rayscreen-models} # yours
