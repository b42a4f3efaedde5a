"""What each event does to the model: the manual's rules, written as plainly as they can be."""

MOST_LOSSES = 3


def admit(model, job):
    model.jobs[job.id] = job
    _join_lane(model, job)
    _follow_dependencies(model)


def begin(model, start, token):
    job = start.job
    job.state, job.token = "running", token
    model.starts["queues", job.queue].append(start)
    model.starts["limits", model.setting("types", job.type, "limit")].append(start)


def report(model, job, token, kind):
    if token != job.token:
        return
    job.token, job.unknown, job.blocking = None, False, False
    if job.is_finished:
        return
    job.state = "waiting"
    if kind == "completed":
        _end(model, job, "completed")
    elif job.stopping:
        _end(model, job, "canceled")
    elif kind == "skip":
        _end(model, job, "skipped")
    elif kind != "snooze":
        job.failures += 1
        if kind == "fail" or job.failures >= job.attempts:
            _end(model, job, "timed_out" if kind == "timeout" else "failed")
    _follow_dependencies(model)


def lose(model, job, token):
    if token != job.token:
        return
    if job.state == "running" and job.on_lost == "hold" and not job.stopping:
        job.state, job.unknown, job.blocking = "waiting", True, True
        return
    job.token = None
    if job.state == "running":
        job.state, job.losses = "waiting", job.losses + 1
        if job.stopping:
            _end(model, job, "canceled")
        elif job.on_lost == "fail" or job.losses >= MOST_LOSSES:
            _end(model, job, "failed")
        _follow_dependencies(model)


def allowed_actions(job):
    if job.unknown:
        return {"retry", "skip", "delete", "cancel"}
    if job.state == "waiting":
        return {"resume" if job.paused else "pause", "skip", "delete", "cancel"}
    if job.state == "running":
        return {"delete", "cancel"}
    if job.keeps_place:
        return {"skip", "delete"}
    if job.blocking:
        return {"retry", "skip", "delete"}
    return set() if job.state == "completed" or job.is_at_work or _is_doomed(job) else {"retry"}


def act(model, jobs, action):
    if action == "retry":
        _come_back(model, jobs)
        _follow_dependencies(model)
        return
    for job in jobs:
        if action in ("pause", "resume"):
            job.paused = action == "pause"
        elif job.is_finished:
            job.skipped_for_parent = False
            _leave_lane(model, job)
        elif job.state == "running" and action == "cancel":
            job.stopping = True
        else:
            job.token = None if job.unknown else job.token
            _end(model, job, "skipped" if action == "skip" else "canceled")
    _follow_dependencies(model)


def _come_back(model, asked):
    """With their dependents, in their former order but each behind its parents."""
    places, rejoining = {}, []
    for job in model.jobs.values():
        is_asked = job in asked and "retry" in allowed_actions(job)
        if not (is_asked or (job.skipped_for_parent and _may_follow(model, job, rejoining))):
            continue
        behind = [places.get(parent.id, 0) for parent in job.parents]
        places[job.id] = max([job.joined if job.lane else 0, *behind])
        job.paused = job.paused and job.skipped_for_parent
        _retry(job)
        if job not in model.lanes[job.lane]:
            rejoining.append(job)
    for job in sorted(rejoining, key=lambda each: (places[each.id], each.id)):
        _join_lane(model, job)


def _may_follow(model, job, rejoining):
    if job.awaits_completion:
        return all(parent.state == "completed" for parent in job.parents)
    if _is_doomed(job):
        return False
    later = set(_later_lanes(job, job.joined, rejoining)) if job.keeps_place else set()
    if job.lane in later:
        _leave_lane(model, job)
    else:
        job.awaits_completion = bool(later)
    return not job.awaits_completion


def _later_lanes(job, joined, rejoining):
    for parent in job.parents:
        if not parent.is_finished and (not parent.lane or parent in rejoining or parent.joined > joined):
            yield from [parent.lane] if parent.lane else []
            yield from _later_lanes(parent, joined, rejoining)


def _retry(job):
    job.state, job.token, job.failures, job.losses, job.snoozed_until = "waiting", None, 0, 0, 0
    job.blocking = job.unknown = job.skipped_for_parent = job.keeps_place = job.awaits_completion = False


def _end(model, job, state):
    job.state = state
    job.unknown = job.stopping = False
    if job.lane and model.blocks(job.queue, state):
        job.blocking = True
    elif job.lane and job.skipped_for_parent and model.blocks(job.queue, "failed"):
        job.keeps_place = True
    else:
        _leave_lane(model, job)


def _join_lane(model, job):
    job.joined = next(model.joins)
    if job.lane:
        model.lanes[job.lane].append(job)


def _leave_lane(model, job):
    job.blocking = job.keeps_place = job.awaits_completion = False
    if job.lane:
        model.lanes[job.lane].remove(job)


def _is_doomed(job):
    return any(parent.is_finished and parent.state != "completed" for parent in job.parents)


def _follow_dependencies(model):
    # Parents come before their dependents, so one pass reaches the end of every chain.
    for job in model.jobs.values():
        if job.always:
            job.parents = [parent for parent in job.parents if not parent.is_finished]
        elif job.state == "waiting" and _is_doomed(job):
            job.skipped_for_parent = True
            _end(model, job, "skipped")
        elif _is_doomed(job):
            job.awaits_completion = False
    _come_back(model, [])
    for job in model.jobs.values():
        job.blocking |= job.keeps_place and model.lanes[job.lane][0] is job
