"""A weekly digest at the time that each customer picks, but never in their night or on their public holidays."""

import duetime

scheduler = duetime.Scheduler()


def subscribe(customer: str, country: str, timezone: str, day: str = "MO", hour: int = 7) -> None:
    """Calling it again changes the subscription."""
    # With no zone of its own, one calendar serves all of a country's zones. Putting it again changes nothing.
    calendar = scheduler.calendars.put(f"awake/{country}", hours="08:00-21:00", holidays=country)
    task_id = f"digest/{customer}"
    when = {"rrule": f"FREQ=WEEKLY;BYDAY={day};BYHOUR={hour}", "timezone": timezone, "calendar": calendar.name}
    try:
        # Without the spread, all who chose an early hour would be sent at 08:00 sharp.
        scheduler.schedule("handler:digest", {"customer": customer}, id=task_id, spread="20m", **when)
    except duetime.TaskConflict:
        scheduler.update(task_id, **when)  # Unlike replace, this keeps a digest that is waiting for the morning.


def unsubscribe(customer: str) -> None:
    scheduler.cancel(f"digest/{customer}")


def send_digest(run: duetime.Run) -> None:
    print(f"This week's digest for {run.payload['customer']}")
