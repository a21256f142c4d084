"""Read a labelled file in whichever supported format it is."""

import logging
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.events.data.formats import has_labels, read_labelled, read_records
from perturblab.events.data.records import Record
from perturblab.events.data.schema import read_schema
from perturblab.events.labelling.label_studio.annotations import is_export, read_export

logger = logging.getLogger(__name__)


def read_any(path: Path, schema_file: Path | None = None) -> list[Record]:
    """The records of a DuEE or CMNEE/FNDEE file, labelled or not, or of a Label Studio export."""
    schema = read_schema(schema_file) if schema_file else None
    if is_export(path):
        return [correction.record for correction in read_export(path, schema)]
    labelled = has_labels(path)
    records = list(read_labelled(path, schema) if labelled else read_records(path))
    if not records:
        raise InputError("holds no records", path)
    if not labelled:
        logger.warning('%s: no record has an event in its "event_list"', path)
    return records
