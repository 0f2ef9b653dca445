apiVersion: v2
name: tael
description: Replicas of Tael, serving models and decisions
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
