apiVersion: v2
name: firmlog
description: A log daemon for services that cannot lose a record
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
