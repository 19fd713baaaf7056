"""What the child process does with a device: compile each module, and run it on its job."""

from __future__ import annotations

from spvmorph.errors import MissingToolError
from spvmorph.inputs.job import Job, Outputs
from spvmorph.inputs.layout import UnrunnableError
from spvmorph.ir.binary import native_words
from spvmorph.targets.executors.vulkan.api import Owner, VulkanError
from spvmorph.targets.executors.vulkan.capture import capturing, with_capture
from spvmorph.targets.executors.vulkan.device import Device
from spvmorph.targets.executors.vulkan.layout import Layout
from spvmorph.targets.executors.vulkan.limits import lacks_for_images, lacks_for_module
from spvmorph.targets.executors.vulkan.pipelines import compile_pipeline
from spvmorph.targets.executors.vulkan.resources import Resources
from spvmorph.targets.records import StageResult

_KEPT_JOBS = 64
_KEPT_BYTES = 32 << 20
# A driver may say these of any valid module.
_REFUSALS = ("VK_ERROR_OUT_OF_HOST_MEMORY", "VK_ERROR_OUT_OF_DEVICE_MEMORY", "VK_ERROR_FEATURE_NOT_PRESENT")


class _Prepared:
    def __init__(self, device: Device, job: Job, will_run: bool) -> None:
        self.job = with_capture(job) if will_run else job
        self.captures = self.job is not job
        if will_run and (lacking := next(lacks_for_images(device, job), None)):
            raise UnrunnableError(f"the device lacks {lacking}")
        self.size = sum(block.size for block in job.blocks()) + sum(len(image.data) for image in job.images)
        self.size += sum(len(buffer.data) for buffer in job.buffers) + (len(job.descriptor_kinds()) << 15)
        self.owner = Owner(device.handle)
        try:
            self.layout = Layout(self.owner, self.job)
            self.resources = Resources(self.owner, device, self.job, self.layout) if will_run else None
        except VulkanError as error:
            self.owner.close()
            raise UnrunnableError(f"the job cannot be set up: {error}") from None


class Runner:
    def __init__(self, wanted: str, compile_only: bool) -> None:
        try:
            self.device = Device(wanted)
        except VulkanError as error:
            raise MissingToolError(str(error)) from None
        self._compile_only = compile_only
        # The most recently used stands last.
        self._prepared: dict[Job, _Prepared] = {}

    def run(self, binary: bytes, job: Job) -> StageResult:
        try:
            return self._run(native_words(binary).tobytes(), job)
        except UnrunnableError as error:
            return StageResult("unsupported", str(error))
        except VulkanError as error:
            return StageResult("unsupported" if error.name in _REFUSALS else "crash", str(error))

    def _run(self, binary: bytes, job: Job) -> StageResult:
        will_run = not (self._compile_only or job.unrunnable)
        if lacking := next(lacks_for_module(self.device, binary, with_capture(job) if will_run else job), None):
            raise UnrunnableError(f"the device lacks {lacking}")
        prepared = self._prepare(job)
        with Owner(self.device.handle) as owner:
            given = capturing(binary, job) if prepared.captures else binary
            pipeline = compile_pipeline(owner, given, prepared.job, prepared.layout)
            if prepared.resources is None:
                return StageResult("ok", job.unrunnable)
            contents = prepared.resources.run(pipeline)
        if prepared.captures:
            contents.append(contents.pop(sum(buffer.writable for buffer in job.buffers)))
        return StageResult("ok", outputs=Outputs.from_raw(job, b"".join(contents)))

    def _prepare(self, job: Job) -> _Prepared:
        kept = self._prepared
        if job not in kept:
            while len(kept) >= _KEPT_JOBS or sum(each.size for each in kept.values()) > _KEPT_BYTES:
                kept.pop(next(iter(kept))).owner.close()
            kept[job] = _Prepared(self.device, job, not (self._compile_only or job.unrunnable))
        kept[job] = kept.pop(job)
        return kept[job]
