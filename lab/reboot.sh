#!/bin/sh
# Stands in for the operator's command in `novapool maintain --run`: it does to a Node of the lab
# what a reboot would.
set -eu
boot=$(cat /proc/sys/kernel/random/uuid)
kubectl patch node "$NOVAPOOL_NODE" --subresource=status --type=merge \
    --patch "{\"status\": {\"nodeInfo\": {\"bootID\": \"$boot\"}}}"
kubectl delete pod --all-namespaces --wait=false --field-selector "spec.nodeName=$NOVAPOOL_NODE"
