apiVersion: v2
name: alicorn
description: A Kubernetes batch scheduler with queues and quotas, in YuniKorn's place
type: application
version: 0.1.0
appVersion: 0.1.0
