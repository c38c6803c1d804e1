# What a user keeps in the namespace podptr.
apiVersion: v1
kind: Namespace
metadata: {name: podptr, labels: {team: dns}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: podptr, name: backups}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Secret
metadata: {namespace: podptr, name: registry-login}
stringData: {password: example}
---
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: podptr, name: backup}
spec:
  schedule: "0 3 * * *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: backup, image: example.org/backup}]}}}}
