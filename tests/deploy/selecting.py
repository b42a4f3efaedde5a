"""Which pods a selector means, and who the network policies let call whom."""


def templates(manifests):
    return {
        each["metadata"]["name"]: each["spec"]["template"]
        for each in manifests
        if "template" in each.get("spec", ())
    }


def selects(selector, labels):
    assert all(term["operator"] == "In" for term in selector.get("matchExpressions", ()))
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(term["key"]) in term["values"] for term in selector.get("matchExpressions", ())
    )


def selected(selector, manifests):
    pods = templates(manifests)
    return {
        name for name, pod in pods.items() if selects(selector, pod.get("metadata", {}).get("labels", {}))
    }


def may_call(manifests, source, target, port):
    """`source` is a pod here, or the labels of another namespace."""

    def is_source(peer):
        if "podSelector" in peer:
            return isinstance(source, str) and source in selected(peer["podSelector"], manifests)
        return isinstance(source, dict) and selects(peer["namespaceSelector"], source)

    def allows(pod, direction):
        policies = [
            each["spec"]
            for each in manifests
            if each["kind"] == "NetworkPolicy"
            and direction in each["spec"]["policyTypes"]
            and pod in list(selected(each["spec"]["podSelector"], manifests))
        ]
        return not policies or any(
            {"port": port} in rule["ports"] and ("from" not in rule or any(map(is_source, rule["from"])))
            for policy in policies
            for rule in policy.get(direction.lower(), ())
        )

    return allows(source, "Egress") and allows(target, "Ingress")
