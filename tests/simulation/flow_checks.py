"""What must hold of flows after every commit."""

from collections import Counter, defaultdict

from jobyard.errors import Refused
from jobyard.messages.commands import Signal
from tests.simulation.checks import UNFINISHED, CheckedWorld


class FlowWorld(CheckedWorld):
    def __init__(self, database, has_gates):
        super().__init__(database, has_gates)
        self.signals_sent = {}
        """The job of each signal that has been accepted, by its value, which no other has."""
        self.calls, self.children, self._skipped = {}, {}, set()
        self._taken, self._made, self._signal_rows = {}, {}, {}

    def is_current(self, lease):
        return self.jobs.get(lease.job_id, {}).get("token") == lease.token

    def note_step(self, lease, position):
        """An attempt that has been cut off cannot know better."""
        assert not (self.is_current(lease) and (lease.job_id, position) in self.calls), (
            "a stored step runs again"
        )

    def note_answer(self, key, answer):
        super().note_answer(key, answer)
        if isinstance(request := self.requests[key], Signal) and not isinstance(answer, Refused):
            self.signals_sent[int(bytes(request.value))] = request.job_id

    async def note_commit(self, decided):
        before = self.jobs
        await super().note_commit(decided)
        for command in (request.message for request in decided.turn.work.commands):
            if getattr(command, "verb", None) == "skip":
                self._skipped.update(getattr(command, "job_ids", None) or [getattr(command, "job_id", 0)])
        has_signals = self.signals_sent or self._signal_rows or decided.turn.flows.signals
        has_flows = any(job["flow"] is not None for job in self.jobs.values())
        if len(decided.writes) == 1 or not (has_signals or has_flows):
            return
        calls, children = self.calls, self.children
        self.calls = await self._rows("calls", "job_id", "position")
        self.children = await self._rows("children", "flow_id", "position", "number")
        self._check_calls(before, calls, decided.turn)
        await self._check_signals(decided.turn)
        self._check_children(before, children, decided.turn)

    async def _rows(self, table, *key):
        rows = await self.connection.fetch(f"SELECT * FROM jobyard.{table} ORDER BY {', '.join(key)}")
        return {tuple(row[name] for name in key): dict(row) for row in rows if row[key[0]] in self.jobs}

    def _check_calls(self, before, earlier, turn):
        for (job_id, position), was in earlier.items():
            if job_id in self.jobs and (was["finished_at"] or was["kind"] != "wait_for"):
                now, restarts = self.calls.get((job_id, position)), _fact(self.jobs[job_id], "restarts")
                is_kept = now and all(now[name] == was[name] for name in ("kind", "value", "started_at"))
                assert is_kept or restarts > _fact(before[job_id], "restarts"), "a stored call has changed"
        for (job_id, position), call in self.calls.items():
            job, was = self.jobs[job_id], before[job_id]
            assert not position or (job_id, position - 1) in self.calls, "a call is missing"
            assert call["name"] == f"call-{position}", "a call is stored twice"
            if (job_id, position) not in earlier:
                self.seen[f"call {call['kind']}" + f", {call['error_type']}" * bool(call["error_type"])] += 1
                assert call["kind"] != "step" or int(call["value"]) == was["token"], (
                    "another attempt stored it"
                )
            if job["token"] and job["token"] != was["token"] and call["kind"] != "wait_for":
                assert call["finished_at"] and call["finished_at"] <= turn.now, "a flow has woken too early"
        stored = Counter(job_id for job_id, _ in self.calls)
        for job in self.jobs.values():
            rows = _fact(job, "calls") + bool(_fact(job, "signals"))
            assert job["token"] or rows == stored[job["id"]], "a flow has miscounted its calls"

    async def _check_signals(self, turn):
        rows = await self._rows("signals", "job_id", "id")
        self._signal_rows |= {key: int(row["value"]) for key, row in rows.items() if row["value"]}
        in_inbox = await self.connection.fetchval("SELECT ARRAY(SELECT args::text FROM jobyard.inbox)")
        values = Counter(self._signal_rows.values())
        assert all(count == 1 for count in values.values()), "a signal is stored twice"
        for value, job_id in self.signals_sent.items():
            assert value in values or str(value) in in_inbox or job_id not in self.jobs, "a signal is lost"
        for call in self.calls.values():
            if call["kind"] == "wait_for" and call["value"]:
                taker = call["job_id"], call["position"], call["finished_at"]
                assert self._taken.setdefault(int(call["value"]), taker) == taker, "a signal is taken twice"
        with_untaken = set()
        for key, row in rows.items():
            assert (row["state"] == "taken") == (self._signal_rows[key] in self._taken), "a signal is lost"
            job = self.jobs[row["job_id"]]
            if row["state"] == "untaken":
                with_untaken.add((job["id"], row["at"]))
                is_due = job["due_at"] and job["due_at"] <= turn.now
                assert job["reason"] != "signal" or is_due, "a flow waits for a signal that has come"
            elif row["state"] == "taken":
                # One that came after a wait's timeout is left for the next.
                assert not any(of == job["id"] and at <= row["at"] for of, at in with_untaken), "out of order"

    def _check_children(self, before, earlier, turn):
        by_call = defaultdict(list)
        for child in self.children.values():
            call = self.calls.get((child["flow_id"], child["position"]))
            if call and child["number"] < (call["children"] or 0):
                by_call[child["flow_id"], child["position"]].append(child)
            else:
                assert child["state"] != "open", "a child runs without its call"
        for key, children in by_call.items():
            counts = Counter(child["state"] for child in children if child["state"])
            assert counts == self.calls[key]["counts"], "a call has miscounted its children"
        for job in self.jobs.values():
            if job["is_child"] and job["parent"] and job["id"] not in before:
                self._check_new_child(job, by_call)
        for child in self.children.values() if not turn.is_unfinished else ():
            job, flow = self.jobs.get(child["job_id"]), self.jobs[child["flow_id"]]
            if child["state"] == "open":
                assert not _is_over(job), "a flow has not heard of its child's end"
                if flow["state"] not in UNFINISHED and not child["is_undo"]:
                    assert job["stop"] or job["state"] not in UNFINISHED, "a child has outlived its flow"
        for key in self.children:
            was = earlier.get(key)
            # Retention may have come just before the flow's retry.
            if was and was["is_own"] and all(at[key[0]]["state"] in UNFINISHED for at in (before, self.jobs)):
                assert was["job_id"] not in before or was["job_id"] in self.jobs, "retention took a child"
        for flow in self.jobs.values():
            self._check_end(
                flow, [each for key, of in by_call.items() if key[0] == flow["id"] for each in of]
            )

    def _check_new_child(self, job, by_call):
        first = self._made.get(job["description"])
        assert first not in self.jobs, "a child is made twice"
        self._made[job["description"]] = job["id"]
        flow_id, _, position, number = map(int, job["description"].split("/"))
        flow, child = self.jobs[flow_id], by_call[flow_id, position][number]
        assert (job["parent"], job["started_by"], child["job_id"]) == (flow_id, flow["started_by"], job["id"])
        self.seen["undo job made" if child["is_undo"] else "child made"] += 1
        if child["is_undo"]:
            assert flow["state"] not in (*UNFINISHED, "completed"), "an undo job runs for no reason"
            others = [
                each for key, of in by_call.items() if key[0] == flow_id for each in of if each is not child
            ]
            assert all(each["state"] != "open" for each in others), "an undo job runs beside another job"
            undos = [each for each in others if each["is_undo"]]
            assert all(bool(each["state"]) == (each["position"] > position) for each in undos), "out of order"

    def _check_end(self, flow, children):
        if flow["state"] in UNFINISHED:
            assert not any(each["is_undo"] and each["state"] for each in children), (
                "it goes on after its undo"
            )
        elif not _fact(flow, "winds_down"):
            assert all(each["state"] != "open" for each in children), "a flow has let go too early"
            for undo in (each for each in children if each["is_undo"]):
                assert bool(undo["state"]) == (flow["state"] != "completed"), "an undo job has not run"
            # By a key, several undo calls can share one job. Retrying that mends them all.
            undos = [each for each in children if each["is_undo"] and each["state"]]
            mended = {each["job_id"] for each in undos if each["state"] == "completed"}
            failed = {each["job_id"] for each in undos} - mended
            noted = set(_fact(flow, "undo_failed") or ())
            assert noted == failed or (noted < failed and flow["id"] in self._skipped), (
                f"an undo failed unseen: flow {flow['id']} notes {noted} of {failed}"
            )


def _fact(job, name):
    return (job["flow"] or {}).get(name, 0)


def _is_over(job):
    return job["state"] not in UNFINISHED and not job["token"] and not _fact(job, "winds_down")
