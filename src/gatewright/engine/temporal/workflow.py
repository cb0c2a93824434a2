"""One workflow for each errand, run by the coordinator. It decides nothing, so Temporal's history is disposable."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from gatewright.core.leeway import Leeway
from gatewright.engine.temporal.errands import Ticket

ACTIVITY = "gatewright-errand"
LEEWAY = "leeway"
REFUSED = "Refused"  # the type of a failure after which nothing had been run
LONGEST = timedelta(days=30)  # Temporal wants a bound. The real ones are the step's own


@workflow.defn(name="gatewright-errand", sandboxed=False)
class ErrandWorkflow:
    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        """Returns the commit that holds the result."""
        parcel: str = await workflow.execute_activity(
            ACTIVITY,
            ticket,
            result_type=str,
            task_queue=ticket.queue,
            schedule_to_start_timeout=timedelta(seconds=ticket.wait_seconds),
            start_to_close_timeout=LONGEST,
            heartbeat_timeout=timedelta(seconds=ticket.lease_seconds),
            retry_policy=RetryPolicy(maximum_attempts=1),  # another attempt costs money, so only the core grants one
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        return parcel

    @workflow.signal
    def allow(self, leeway: Leeway) -> None:
        """In the memo, where the worker can read it even when the coordinator is gone."""
        workflow.upsert_memo({LEEWAY: leeway})
