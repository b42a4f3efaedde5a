"""KEDA's rendered queries, run by Prometheus's own engine on what an overview-api really reports."""

import json
import re

from jobyard import App
from tests.deploy.rendering import find, render, run
from tests.support import shop


async def test_keda_asks_for_the_servers_that_the_backlog_needs(bare_yard, tmp_path):
    yard, manifests, cases = bare_yard, render("add-ons/keda"), []
    scaling = find(manifests, "ScaledObject", "shop-executor")["spec"]
    executor = find(manifests, "Deployment", scaling["scaleTargetRef"]["name"])["spec"]
    triggers = [trigger["metadata"] for trigger in scaling["triggers"]]
    assert "replicas" not in executor
    assert f"--slots={triggers[0]['threshold']}" in executor["template"]["spec"]["containers"][0]["args"]
    # As the HPA reckons.
    wanted = " or ".join(
        f'label_replace(ceil(({each["query"]}) / {each["threshold"]}), "trigger", "{number}", "", "")'
        for number, each in enumerate(triggers)
    )

    app, other = App("shop"), App("office")
    poller = app.job(name="poller", slots=0)(shop.hold.handler)
    wide = app.job(name="wide", slots=6, system=True)(shop.hold.handler)
    foreign = other.job(name="wide")(shop.hold.handler)
    await yard.start_settings()
    await yard.start_scheduler()
    await yard.register(app)
    await yard.register(other)
    api = await yard.process("overview-api", "--port", yard.port).ready()

    async def expect(servers):
        async with yard.http.get(f"http://127.0.0.1:{api.port}/metrics") as response:
            lines = re.findall(r"^(jobyard_\w+)\{(.*)\} (\S+)$", await response.text(), re.MULTILINE)
        series = [
            {"series": f'{name}{{namespace="jobyard",pod="{pod}",{labels}}}', "values": value}
            for name, labels, value in lines
            for pod in ("one", "two")
        ]
        check = {
            "expr": f"max({wanted})",
            "eval_time": "0m",
            "exp_samples": [{"labels": "{}", "value": servers}],
        }
        cases.append({"interval": "1m", "input_series": series, "promql_expr_test": [check]})

    await foreign.enqueue("a")
    await wide.options(delay="1h").enqueue("a")
    await expect(0)
    pollers = [await poller.enqueue("a") for _ in range(20)]
    await expect(1)
    server = await yard.puppet(app, slots=8)
    await server.offer(8)
    await yard.wait(pollers[-1], "running")
    await expect(1)
    jobs = [await wide.enqueue("a") for _ in range(3)]
    await expect(3)
    await server.offer(8)
    await yard.wait(jobs[0], "running")
    await expect(3)

    (tmp_path / "cases.yaml").write_text(json.dumps({"tests": cases}))
    run("promtool", "test", "rules", tmp_path / "cases.yaml")
