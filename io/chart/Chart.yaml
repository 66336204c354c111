apiVersion: v2
name: alicorn
description: A Kubernetes batch scheduler with queues and quotas, in YuniKorn's place
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook's pods sleep before they stop, which the API server accepts from 1.30.
# `-0` admits a provider's suffix, as in 1.30.2-gke.1.
kubeVersion: ">=1.30.0-0"
