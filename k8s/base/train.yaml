# Trains one model and exits; the operator then deletes the job's cluster.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: gpulda-train
  labels:
    app.kubernetes.io/name: dask-gpulda
    app.kubernetes.io/component: train
spec:
  # Filled in by one-cluster-spec/.
  cluster:
    spec:
      scheduler: {}
      worker:
        replicas: 0
        spec: {}
  job:
    metadata:
      annotations:
        # The operator does not replace a runner pod that is evicted.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # Each restart resumes from the checkpoint.
      restartPolicy: OnFailure
      # A job that can never succeed gives its GPUs back after a day.
      activeDeadlineSeconds: 86400
      # Time to write a checkpoint after SIGTERM.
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
        - name: runner
          image: dask-gpulda
          command:
            - dask-gpulda
            - fit
            - $(INPUT)
            - --out=$(MODEL)
            - --overwrite
            - --workers=$(WORKERS)
            - --metrics-address=0.0.0.0:9464
          envFrom:
            - configMapRef: {name: gpulda-settings}
            - secretRef: {name: gpulda-bucket, optional: true}
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "$(PROTOCOL)://gpulda-train-scheduler:8786"}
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
