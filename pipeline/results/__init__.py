"""A batch: which files to segment, and the output folder that receives what was found."""

from busnet.pipeline.results.faults import OutputError
from busnet.pipeline.results.folder import Assessment, OutputFolder
from busnet.pipeline.results.inputs import find_inputs
from busnet.pipeline.results.jobs import Job, jobs_for
from busnet.pipeline.results.outcome import Outcome

__all__ = ["Assessment", "Job", "Outcome", "OutputError", "OutputFolder", "find_inputs", "jobs_for"]
