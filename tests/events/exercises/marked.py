"""Write a labelled article as one string: `[S:6日]，[C:美][C:韩]举行联合[T:演习]`."""

import re

from perturblab.events.exercises import exercises

JOINT, NATIONAL = "军事-多国联合军演", "军事-军事演习"
ROLES = {"S": "开始时间", "E": "结束时间", "C": "国家", "U": "部队", "W": "装备", "P": "地点", "N": "演习名称"}
MARK = re.compile(r"\[([A-Z]):([^]]+)]")


def article(marked, date="2023-05-10", joint=False, **fields):
    """` | ` separates the passages of different events."""
    text, events = "", []
    for passage in marked.split(" | "):
        event = {"event_type": JOINT if joint else NATIONAL, "arguments": []}
        for match in MARK.finditer(passage):
            start = len(text) + len(MARK.sub(r"\2", passage[: match.start()]))
            if match[1] == "T":
                event |= {"trigger": match[2], "trigger_start_index": start}
            else:
                event["arguments"].append(
                    {"role": ROLES[match[1]], "argument": match[2], "argument_start_index": start}
                )
        text += MARK.sub(r"\2", passage)
        events.append(event)
    return {"text": text, "date": date, "event_list": events} | fields


def mention(*args, **fields):
    (line,) = exercises([article(*args, **fields)])
    return line["mentions"][0]
