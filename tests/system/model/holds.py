"""Why a job may not start. A lease for a job that is held is a fault; so is no lease for one that is not."""

from jobyard.durations import Duration


def hold_on(model, job):
    """What keeps it waiting until something else happens. Waits that end by themselves do not count."""
    if job.state != "waiting":
        return f"it is {job.state}"
    if job.unknown:
        return "nobody knows how far its lost server got"
    if job.due_tomorrow:
        return "it is due tomorrow"
    if job.paused or {("types", job.type), ("queues", job.queue)} & model.pauses:
        return "it is paused, or its type or queue is"
    for parent in job.parents:
        if parent.state != "completed":
            return f"it depends on job {parent.id}, which is {parent.state}"
    if job.lane and (first := model.lanes[job.lane][0]) is not job:
        return f"it is behind job {first.id} in its lane"
    if job.lane and model.lane_rate(job) == 0:
        return "its lane's rate is 0"
    at_work = [other for other in model.jobs.values() if other.type == job.type and other.token]
    of_tenant = [other for other in at_work if other.tenant == job.tenant]
    for name, others in (("concurrency", at_work), ("tenant_concurrency", of_tenant)):
        if (most := model.setting("types", job.type, name)) is not None and len(others) >= most:
            return f"its {name} is {most}, and jobs {[other.id for other in others]} are at work"
    return None


def could_start(model):
    return [job for job in model.jobs.values() if not hold_on(model, job)]


def too_soon(model, start):
    """What it surely broke, wherever in their spans this start and the earlier ones really fell."""
    job = start.job
    if start.latest < job.snoozed_until:
        return "it is snoozed"
    if job.lane and (rate := model.lane_rate(job)):
        in_lane = [other for other in model.starts["queues", job.queue] if other.job.lane == job.lane]
        if crowd := _crowd([*in_lane, start], 1, 3600 / rate):
            return f"jobs {crowd} pass their lane's rate of {rate} an hour"
    if limit := model.setting("types", job.type, "limit"):
        rate, per_tenant = (
            model.setting("limits", limit, "rate"),
            model.setting("limits", limit, "per_tenant"),
        )
        most, period = rate.split("/")
        others = [s for s in model.starts["limits", limit] if not per_tenant or s.job.tenant == job.tenant]
        if crowd := _crowd([*others, start], int(most), Duration.parse(period).total_seconds()):
            return f"jobs {crowd} pass the limit {limit} of {rate}"
    return None


def _crowd(starts, most, seconds):
    for first in starts:
        within = [
            s.job.id for s in starts if first.earliest <= s.earliest and s.latest < first.earliest + seconds
        ]
        if len(within) > most:
            return within
    return None
