"""Re-identification straight from its definition, for small traces. An event is (user, time, row, joins)."""

import math


def sightings(events, length):
    """Each (key, time, user), with the time at which the user's key is replaced."""
    found = {}
    for user in {event[0] for event in events}:
        history = sorted((time, row) for who, time, row, joins in events if who == user and joins)
        for time in {event[1] for event in events if event[0] == user}:
            before = [entry for entry in history if entry[0] < time]
            after = [entry for entry in history if entry[0] <= time]
            for entries in (before, after):
                if len(entries) >= length:
                    until = history[len(entries)][0] if len(entries) < len(history) else math.inf
                    found[tuple(row for _, row in entries[-length:]), time, user] = until
    return found


def counts(shown, threshold):
    """Links, right links and linkable sightings."""
    links = right = linkable = 0
    for key, time, user in shown:
        earlier = [(t, who) for k, t, who in shown if k == key and t < time]
        linkable += any(who == user for _, who in earlier)
        if not earlier:
            continue
        latest = max(earlier)[0]
        then = [who for t, who in earlier if t == latest]
        now = [who for k, t, who in shown if (k, t) == (key, time)]
        if time - latest <= threshold and len(then) == len(now) == 1:
            links += 1
            right += then == now
    return links, right, linkable


def f1(shown, threshold):
    links, right, linkable = counts(shown, threshold)
    return 2 * right / (links + linkable) if right else 0


def unique_share(shown):
    def shared(key, time, user):
        return any(k == key and who != user and t <= time <= until for (k, t, who), until in shown.items())

    return sum(not shared(*sighting) for sighting in shown) / len(shown)
