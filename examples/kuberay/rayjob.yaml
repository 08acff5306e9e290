# Runs job.py on a new cluster of two workers, which is deleted afterwards. This file has not been run.
#
# Build the Dockerfile beside it, push the image to where your cluster pulls from, and put its name below. Then:
#     kubectl apply --filename examples/kuberay/rayjob.yaml
#     kubectl logs --follow job/vertexflow-pagerank

apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vertexflow-pagerank
spec:
  entrypoint: python /home/ray/job.py
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay makes a token, and gives it to every pod. This needs KubeRay 1.6 and Ray 2.52, or later ones.
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # keeps the graph's workers off the head, where the driver runs
      template:
        spec:
          containers:
            - name: ray-head
              image: &image vertexflow-job:0.1.0
              resources:
                requests: { cpu: "1", memory: 4Gi }
                limits: { cpu: "1", memory: 4Gi }
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                # The workers read the input. Give them a store's credentials here, with `envFrom` and a secret.
                resources:
                  requests: { cpu: "4", memory: 8Gi }
                  limits: { cpu: "4", memory: 8Gi }
