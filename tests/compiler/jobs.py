"""A model before it is compiled, for tests that step through the pipeline."""

from compiler.frontend.model_file import read_model
from compiler.options import parse_options
from compiler.pipeline import Job


def job_for(proto, inputs, **options):
    return Job.for_inputs(read_model(proto), parse_options({"threads": 1, **options}), inputs)
