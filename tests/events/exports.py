import json

from perturblab.events.data.label_studio.tasks import to_task


def export(path, records, day=1, edit=lambda result: result):
    """Write what Label Studio exports once the records' predictions are submitted, after `edit` of each result."""
    tasks = [to_task(record, 0.5) for record in records]
    time = f"2025-01-{day:02}T08:00:00Z"
    for number, task in enumerate(tasks, 1):
        result = edit(task["predictions"][0]["result"])
        task |= {"id": number, "annotations": [{"result": result, "created_at": time, "updated_at": time}]}
    path.write_text(json.dumps(tasks))
    return path
