"""The guarantees of flows, as functions of a record. Each yields what breaks it."""

from collections import Counter, defaultdict

from jobyard_scheduler.jobs.transitions import MOST_LOSSES
from tests.chaos import app


def no_stored_step_runs_again(record):
    """Each run of a step has a value of its own, and a handler goes on only with one that is stored."""
    for flow, notes in record.flow_notes.items():
        for name, values in _gone_on_with(notes).items():
            if len(values) > 1:
                yield f"flow {flow} went on from {name} with each of {sorted(values)}"
        interruptions = len(record.times(flow, "lost")) + record.hand_backs(flow)
        runs = Counter(note.name for note in notes if note.what == "ran")
        if runs.total() - len(runs) > interruptions:
            yield f"flow {flow} ran its steps {dict(runs)} times, with {interruptions} interruptions"


def no_signal_is_lost_or_taken_twice(record):
    for flow, sent in record.signals.items():
        went_on = _gone_on_with(record.flow_notes.get(flow, ()))
        taken = [int(min(values)) for name, values in went_on.items() if name.startswith("vote")]
        accepted = [vote for vote, was_accepted in sent.items() if was_accepted]
        if len(set(taken)) < len(taken) or not set(taken) <= sent.keys():
            yield f"flow {flow} took the votes {taken}, and was sent {list(sent)}"
        # One that was never answered may come at any time, or not at all.
        in_order = [vote for vote in taken if sent.get(vote)]
        if in_order != (accepted if "close" in went_on else accepted[: len(in_order)]):
            yield f"flow {flow} took the votes {taken}, of the accepted {accepted}"


def no_child_is_made_twice(record):
    made = _made_by_flows(record, "part")
    for flow, parts in made.items():
        names = sorted(name for name, _ in parts)
        if len(set(names)) < len(names):
            yield f"flow {flow} made the children {names}"
    for flow, notes in record.flow_notes.items():
        for ids in _gone_on_with(notes).get("parts", ()):
            if ids != ",".join(str(job) for _, job in sorted(made[flow])):
                yield f"flow {flow} was given the outcomes of {ids}, which are not its children in order"


def undo_runs_exactly_when_it_should(record):
    made, parts = _made_by_flows(record, "unpart"), _made_by_flows(record, "part")
    for flow in record.of_type("saga"):
        names, state = [name for name, _ in made[flow]], record.state(flow)
        kept = [name for name in app.UNDOS if name in _gone_on_with(record.flow_notes.get(flow, ()))]
        # A cancel may come after an undo is stored, and before the handler has heard so.
        allowed = [[]] if state == "completed" else [kept[::-1], list(app.UNDOS[: len(kept) + 1])[::-1]]
        if names not in allowed:
            yield f"flow {flow} is {state} after the calls {kept}, and had the undo jobs {names}"
        before = [flow, *(job for _, job in parts[flow])]
        for _, job in made[flow]:
            if any(run.began < record.ended_at(other) for run in record.runs_of(job) for other in before):
                yield f"the undo job {job} began before all of {before} had ended"
            before.append(job)


def children_and_undo_jobs_complete(record):
    """Unless one is lost too often, or is a child of a flow that was stopped."""

    def was_lost_for_good(job):
        return record.state(job) == "failed" and len(record.times(job, "lost")) >= MOST_LOSSES

    for type_name in ("part", "unpart"):
        for flow, made in _made_by_flows(record, type_name).items():
            was_stopped = record.state(flow) == "canceled" or was_lost_for_good(flow)
            allowed = {"completed", "canceled"} if was_stopped and type_name == "part" else {"completed"}
            for _, job in made:
                if record.state(job) not in allowed and not was_lost_for_good(job):
                    yield f"job {job}, which flow {flow} made, is {record.state(job)} for no reason"


FLOW_CHECKS = (
    no_stored_step_runs_again,
    no_signal_is_lost_or_taken_twice,
    no_child_is_made_twice,
    undo_runs_exactly_when_it_should,
    children_and_undo_jobs_complete,
)


def _gone_on_with(notes):
    """For each call, in the flow's order, the values that any run of the handler got from it."""
    values = defaultdict(set)
    for note in sorted((note for note in notes if note.what == "got"), key=lambda note: note.at):
        values[note.name].add(note.value)
    return dict(values)


def _made_by_flows(record, type_name):
    """For each flow, the name and id of each such job, in the order in which they were made."""
    made = defaultdict(list)
    for job in record.of_type(type_name):
        labels = record.stories[job][0].data["labels"]
        made[int(labels["flow"])].append((labels["name"], job))
    return made
