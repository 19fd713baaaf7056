"""A Vulkan device, with every feature that a module may need turned on."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any

from spvmorph.errors import MissingToolError
from spvmorph.targets.executors.vulkan.api import Owner, VulkanError, call, chain, ffi, get, get_all, text, vk
from spvmorph.targets.executors.vulkan.layout import STAGE_BITS
from spvmorph.targets.executors.vulkan.requirements import DEVICE_EXTENSIONS, SUBGROUP_OPERATIONS, features_of

_NEWEST_MINOR = 3
# Robustness would hide wrong addresses behind checks that programs do not usually ask for; the rest cost time.
_LEFT_OFF = ("robust", "protectedMemory", "CaptureReplay", "MultiDevice", "FragmentShadingRateMeshShader")
_WITH_LIMITS = {
    "VK_EXT_mesh_shader": "MeshShaderPropertiesEXT",
    "VK_EXT_transform_feedback": "TransformFeedbackPropertiesEXT",
}


@cache
def _instance() -> Any:
    application = {"pApplicationName": "spvmorph", "apiVersion": 1 << 22 | _NEWEST_MINOR << 12}
    info: dict[str, Any] = {"pApplicationInfo": application}
    if sys.platform == "darwin":
        # The loader hides MoltenVK, which is not conformant, from those who do not ask for it.
        info["flags"] = vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR
        info["ppEnabledExtensionNames"] = ["VK_KHR_portability_enumeration"]
    return get("vkCreateInstance", info, None)


def physical_devices() -> list[tuple[Any, Any]]:
    """Each device, and its properties."""
    try:
        handles = get_all("vkEnumeratePhysicalDevices", _instance())
    except VulkanError:
        return []
    return [(handle, get("vkGetPhysicalDeviceProperties", handle)) for handle in handles]


def _flags(structure: Any) -> list[str]:
    """The names of the booleans that a structure of features or properties has set."""
    fields = ffi.typeof(structure).fields
    return [name for name, field in fields if field.type.kind == "primitive" and getattr(structure, name) == 1]


def _numbers(structure: Any) -> dict[str, Any]:
    """The limits in a structure of properties."""
    names = [name for name, _ in ffi.typeof(structure).fields if name.startswith(("min", "max"))]
    values = {name: getattr(structure, name) for name in names}
    return {name: list(value) if isinstance(value, ffi.CData) else value for name, value in values.items()}


class Device:
    def __init__(self, wanted: str) -> None:
        """The first device whose name holds `wanted`."""
        found = physical_devices()
        chosen = [each for each in found if wanted.lower() in text(each[1].deviceName).lower()]
        if not chosen:
            names = ", ".join(text(properties.deviceName) for _, properties in found)
            raise MissingToolError(
                f"no Vulkan device has that name; there are {names}" if found else "it has no device"
            )
        self.physical, self._properties = chosen[0]
        self.name, self.limits = text(self._properties.deviceName), _numbers(self._properties.limits)
        self._minor = min(_NEWEST_MINOR, self._properties.apiVersion >> 12 & 0x3FF)
        if not self._minor:
            raise MissingToolError(f"{self.name} has only Vulkan 1.0, and 1.1 is needed")
        # Its versions, extensions, features and properties, by the names that `requirements` uses.
        self.offered = {f"1.{minor}" for minor in range(self._minor + 1)}
        self._read_properties()
        self._create()
        self.features = features_of(self.offered)
        self._memory = get("vkGetPhysicalDeviceMemoryProperties", self.physical)

    def _read_properties(self) -> None:
        names = [
            "Properties2",
            "SubgroupProperties",
            *(["DriverProperties", "FloatControlsProperties"] if self._minor > 1 else []),
        ]
        head, subgroups, *later = chain(*[f"VkPhysicalDevice{name}" for name in names])
        call("vkGetPhysicalDeviceProperties2", self.physical, head)
        stages = [name for name, bit in STAGE_BITS.items() if subgroups.supportedStages & bit]
        self.offered |= {f"subgroup operations in {name} shaders" for name in stages}
        self.offered |= {"quadOperationsInAllStages"} if subgroups.quadOperationsInAllStages else set()
        operations = subgroups.supportedOperations
        self.offered |= {f"subgroup{name}" for bit, name in enumerate(SUBGROUP_OPERATIONS) if operations >> bit & 1}
        self.version = f"{self.name}, driver {self._properties.driverVersion:#x}"
        if later:
            self.version = f"{self.name}, {text(later[0].driverInfo) or self.version.rpartition(', ')[2]}"
            self.offered |= {*_flags(later[1][0])}
            for name in ("denormBehaviorIndependence", "roundingModeIndependence"):
                if getattr(later[1], name) == vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL:
                    self.offered.add(name)

    def _create(self) -> None:
        listed = get_all("vkEnumerateDeviceExtensionProperties", self.physical, None)
        present = {text(each.extensionName) for each in listed}
        # Most of them rest on what Vulkan 1.2 made core.
        extensions = [name for name in DEVICE_EXTENSIONS if name in present and (self._minor > 1 or "subset" in name)]
        core = [f"Vulkan1{minor}Features" for minor in range(1, self._minor + 1) if self._minor > 1]
        names = ["Features2", *core, *filter(None, map(DEVICE_EXTENSIONS.get, extensions))]
        links = chain(*[f"VkPhysicalDevice{name}" for name in names])
        call("vkGetPhysicalDeviceFeatures2", self.physical, links[0])
        self.offered |= {*extensions}
        for extension in _WITH_LIMITS.keys() & extensions:
            head, properties = chain("VkPhysicalDeviceProperties2", f"VkPhysicalDevice{_WITH_LIMITS[extension]}")
            call("vkGetPhysicalDeviceProperties2", self.physical, head)
            self.limits |= _numbers(properties[0])
        for structure in [links[0].features, *(link[0] for link in links[1:])]:
            for name in _flags(structure):
                # Turned on without its device scope, that memory model would forbid the scope in every module.
                is_partial = name == "vulkanMemoryModel" and not structure.vulkanMemoryModelDeviceScope
                if is_partial or any(part in name for part in _LEFT_OFF):
                    setattr(structure, name, 0)
                else:
                    self.offered.add(name)
        families = get_all("vkGetPhysicalDeviceQueueFamilyProperties", self.physical)
        both = vk.VK_QUEUE_GRAPHICS_BIT | vk.VK_QUEUE_COMPUTE_BIT
        self.family = max(range(len(families)), key=lambda index: families[index].queueFlags & both)
        self.draws = families[self.family].queueFlags & both == both
        queues = [{"queueFamilyIndex": self.family, "pQueuePriorities": [1.0]}]
        info = {"pNext": links[0], "pQueueCreateInfos": queues, "ppEnabledExtensionNames": extensions}
        self.handle = get("vkCreateDevice", self.physical, info, None)

    def allocate(self, owner: Owner, needs: Any, properties: int, addressed: bool = False) -> Any:
        types = self._memory.memoryTypes
        index = next(
            index
            for index in range(self._memory.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1 and types[index].propertyFlags & properties == properties
        )
        (flags,) = chain("VkMemoryAllocateFlagsInfo")
        flags.flags = vk.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT * addressed
        info = {"pNext": flags, "allocationSize": needs.size, "memoryTypeIndex": index}
        return owner.own("vkFreeMemory", get("vkAllocateMemory", self.handle, info, None))
