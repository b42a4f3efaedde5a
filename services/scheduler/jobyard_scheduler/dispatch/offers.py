"""What servers say in their offers, and what follows when one is gone or a lease has not reached it."""

from collections.abc import Sequence
from datetime import timedelta

from jobyard.messages.leases import Offer, Outcome, Report
from jobyard_scheduler.engine.effects import change, change_through
from jobyard_scheduler.engine.pending import Request, RollCall
from jobyard_scheduler.engine.state import AppState, LatestOffer
from jobyard_scheduler.engine.turn import Turn
from jobyard_scheduler.flows.calls import store_calls
from jobyard_scheduler.jobs.outcomes import after_outcome, after_report, end_of_snooze
from jobyard_scheduler.jobs.phases import Lost, Reserved
from jobyard_scheduler.jobs.transitions import interrupted, stop_of, taken_back, unreserved
from jobyard_scheduler.limits.counting import back_off

# A live server renews its offer every second.
OFFERS_LAPSE_AFTER = timedelta(seconds=3)
_REMEMBERED_FOR = timedelta(minutes=1)


async def hear_servers(turn: Turn) -> None:
    state, work = turn.state, turn.work
    for server_id, sequence in work.undelivered:
        for job in list(state.by_server.get(server_id, {}).values()):
            if job.lease and job.lease.offer == sequence and not isinstance(job.phase, Lost):
                change(turn, job, taken_back(job, turn))
    if offer := work.head_start:
        # A lane's next job would be written twice: when it becomes ready, and when the next turn starts it.
        in_lanes = {job.id for job in state.by_server.get(offer.server.id, {}).values() if job.queue}
        completions = [
            each for each in offer.outcomes if each.kind == "completed" and each.job_id not in in_lanes
        ]
        _hear_of_starts(turn, offer, completions)
        _hear_of_ends(turn, offer, completions)
    for request in work.offers:
        await _hear(turn, request)
    if work.roll_call:
        _recover(turn, work.roll_call)
    for server_id in list(state.open_offers):
        if turn.now - state.latest_offers[server_id].at >= OFFERS_LAPSE_AFTER:
            del state.open_offers[server_id]
    if not state.tidied_at or turn.now - state.tidied_at > _REMEMBERED_FOR:
        state.tidied_at, latest = turn.now, state.latest_offers.items()
        state.latest_offers = {
            server_id: each
            for server_id, each in latest
            if turn.now - each.at < _REMEMBERED_FOR
            or server_id in state.by_server
            or server_id in state.open_offers
        }
        state.gates.forget_idle_keys()
        state.ready.forget_idle_tenants()


async def _hear(turn: Turn, request: Request[Offer]) -> None:
    """Tokens make it safe to record even an outdated offer's reports. Only the newest gets jobs, once."""
    state, offer, server = turn.state, request.message, request.message.server
    turn.assignments[server.id] = offer.sequence, server, []
    _hear_of_starts(turn, offer, [*offer.reports, *offer.outcomes])
    for report in offer.reports:
        if job := state.attempt(report.job_id, report.token):
            reported, lines = after_report(job, report, turn.now)
            change(turn, job, reported)
            turn.log_lines += lines
    answers = await store_calls(turn, offer) if offer.reports else []
    _hear_of_ends(turn, offer, offer.outcomes)
    latest = state.latest_offers.get(server.id)
    # Answers to an older offer could go out with the leases of a newer one, and pass for that one's.
    if answers and (not latest or latest.sequence <= offer.sequence):
        turn.flows.answers[server.id] = answers
    if not latest or latest.sequence < offer.sequence:
        state.latest_offers[server.id] = LatestOffer(offer.sequence, turn.now)
        state.open_offers.pop(server.id, None)
        if not server.draining:
            state.open_offers[server.id] = request
        _reconcile(turn, offer)


def _hear_of_starts(turn: Turn, offer: Offer, news: Sequence[Report | Outcome]) -> None:
    """Starts the reserved jobs that the server has news of, before any of them ends.

    The relay can then publish all the starts at once, since it sends together only events of different jobs.
    """
    for each in news if offer.server.id in turn.state.reservation_rows else ():
        if (job := turn.state.attempt(each.job_id, each.token)) and type(job.phase) is Reserved:
            change(turn, job, unreserved(job, turn.now, seconds_run=each.seconds))


def _hear_of_ends(turn: Turn, offer: Offer, outcomes: list[Outcome]) -> None:
    state, release = turn.state, offer.server.release
    for outcome in outcomes:
        if job := state.attempt(outcome.job_id, outcome.token):
            if outcome.hold_limit and outcome.kind == "snooze":
                back_off(turn, job, end_of_snooze(outcome, turn.now))
            change_through(turn, job, after_outcome(job, outcome, turn, release, state.random.random()))


def _reconcile(turn: Turn, offer: Offer) -> None:
    """Settles what the server holds with what it should hold."""
    unwanted = set(offer.held)
    for job in list(turn.state.by_server.get(offer.server.id, {}).values()):
        assert job.lease
        if job.lease.token in unwanted:
            if not stop_of(job):
                unwanted.remove(job.lease.token)
        elif not isinstance(job.phase, Lost):
            # The lease was lost on its way, or crossed this offer.
            change(turn, job, taken_back(job, turn))
    turn.stops[offer.server.id] += unwanted


def concerns(roll: RollCall, state: AppState) -> bool:
    """Whether the app needs a turn for this."""
    return any(map(roll.gone_before, state.flows.finders)) or any(
        server_id in state.open_offers
        or any(type(job.phase) is not Lost for job in state.by_server[server_id].values())
        for server_id in {*state.by_server, *state.open_offers}
        if roll.gone_before(server_id)
    )


def _recover(turn: Turn, roll: RollCall) -> None:
    state = turn.state
    for server_id in sorted({*state.by_server, *state.open_offers}):
        if not (before := roll.gone_before(server_id)):
            continue
        if server_id in state.open_offers and state.latest_offers[server_id].at < before:
            del state.open_offers[server_id]
        for job in list(state.by_server.get(server_id, {}).values()):
            given_at = state.latest_offers[server_id].at if type(job.phase) is Reserved else job.started_at
            if given_at and given_at < before:
                change_through(
                    turn, job, interrupted(job, turn, lost=roll.states.get(server_id) != "stopped")
                )
