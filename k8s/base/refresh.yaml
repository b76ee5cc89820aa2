# Each night, adds the files under INPUT that the model has not counted yet.
# It runs on the interactive cluster, so it needs no right to create one.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: gpulda-refresh
  labels:
    app.kubernetes.io/name: dask-gpulda
    app.kubernetes.io/component: refresh
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4
      activeDeadlineSeconds: 43200
      podFailurePolicy:
        rules:
          # A preemption does not use up a retry.
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        metadata:
          labels:
            app.kubernetes.io/name: dask-gpulda
            app.kubernetes.io/component: refresh
            # The cluster's NetworkPolicy admits this label.
            dask.org/cluster-name: gpulda-interactive
          annotations:
            prometheus.io/scrape: "true"
            prometheus.io/port: "9464"
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 120
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: scratch, emptyDir: {}}
          containers:
            - name: refresh
              image: dask-gpulda
              command:
                - dask-gpulda
                - update
                - $(MODEL)
                - $(INPUT)
                - --out=$(MODEL)
                - --metrics-address=0.0.0.0:9464
              envFrom:
                - configMapRef: {name: gpulda-settings}
                - secretRef: {name: gpulda-bucket, optional: true}
              env:
                - name: DASK_SCHEDULER_ADDRESS
                  value: $(PROTOCOL)://gpulda-interactive-scheduler:8786
              ports:
                - {name: metrics, protocol: TCP, containerPort: 9464}
              livenessProbe:
                httpGet: {path: /metrics, port: metrics}
                periodSeconds: 30
                timeoutSeconds: 10
                failureThreshold: 10
              resources:
                requests: {cpu: "1", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
