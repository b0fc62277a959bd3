# A RayJob for KubeRay 1.6 or later: kubectl apply -f deploy/kuberay-job.yaml
# Replace the image with one that has this package installed, and BUCKET with one that the pods may write to.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: python -m sweep run hypotheses --budget full --out s3://BUCKET/hypotheses-full
  shutdownAfterJobFinishes: true
  backoffLimit: 2  # A retry resumes the run.
  rayClusterSpec:
    rayVersion: "2.61.0"  # Must match the Ray version in the image.
    authOptions: {mode: token}  # Ray requires a token. KubeRay generates one and passes it to every pod.
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # The head runs only the driver.
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example.com/sweep:0.1.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0  # The run requests workers from the autoscaler.
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
