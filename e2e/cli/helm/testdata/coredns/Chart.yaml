apiVersion: v2
name: coredns
description: Stands in for the official CoreDNS chart, with those of its values that podptr's manual touches
version: 1.0.0
