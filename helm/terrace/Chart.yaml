apiVersion: v2
name: terrace
description: A multi-tenant platform that runs Terraform and OpenTofu on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
