"""A fake accelerator: each tensor on it wraps a CPU tensor that does the arithmetic.

Mixing devices raises an error, as on CUDA, and kernel launches and host synchronizations are counted.
Importing this module registers the device for the whole process. It relies on private torch APIs, and models
neither time nor memory.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode

from trainables.batching.splits import Split

DEVICE = "fakegpu"
INDEXING_OPS = {"index", "index_put", "index_put_", "_index_put_impl_"}
SYNCHRONIZING_OPS = {
    "_linalg_check_errors",
    "_linalg_svd",
    "_local_scalar_dense",
    "_unique2",
    "bincount",
    "equal",
    "is_nonzero",
    "masked_select",
    "nonzero",
    "repeat_interleave",
    "unique_dim",
}
"""On CUDA, these read a value back to the host before they return."""
KERNEL_FREE_OPS = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_unsafe_view",
    "lift_fresh",
}


class FakeBackend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        pass


backend_registration._setup_privateuseone_for_python_backend(DEVICE, FakeBackend())


class DeviceTensor(torch.Tensor):
    """A tensor on the fake device, whose values are in the CPU tensor `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        self = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=f"{DEVICE}:0"
        )
        self.host = host
        return self

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self):
        raise TypeError(f"cannot convert a {DEVICE} tensor to NumPy; call cpu() first")

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return DISPATCH_MODE.__torch_dispatch__(func, types, args, kwargs)


def map_instances(value, instance_type, transform):
    """Apply `transform` to each `instance_type` in nested lists and tuples. torch's tree_map is slower."""
    if type(value) in (list, tuple):
        return type(value)([map_instances(item, instance_type, transform) for item in value])
    return transform(value) if isinstance(value, instance_type) else value


class DeviceDispatchMode(TorchDispatchMode):
    """Runs every operator that involves the fake device on the CPU, and counts its cost."""

    kernel_count = 0
    sync_count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = func._schema.name.partition("::")[2]
        tensors = []
        map_instances([args, *kwargs.values()], torch.Tensor, tensors.append)
        device_tensors = [tensor for tensor in tensors if isinstance(tensor, DeviceTensor)]
        if name == "copy_":
            is_output_on_device = isinstance(args[0], DeviceTensor)
        elif kwargs.get("device") is not None:
            is_output_on_device = torch.device(kwargs["device"]).type == DEVICE
        else:
            is_output_on_device = bool(device_tensors)
        if not device_tensors and not is_output_on_device:
            return func(*args, **kwargs)

        _check_devices(name, args, kwargs, tensors)
        if _is_synchronizing(name, args, kwargs, is_output_on_device):
            self.sync_count += 1
        if not (func.is_view or name in KERNEL_FREE_OPS or name in SYNCHRONIZING_OPS):
            self.kernel_count += 1

        outputs = _run_on_host(func, name, args, kwargs)
        if not is_output_on_device:
            return args[0] if name == "copy_" else outputs
        # An in-place operator must return its own argument, not a new wrapper.
        mutated = {id(tensor.host): tensor for tensor in device_tensors} if func._schema.is_mutable else {}
        return map_instances(
            outputs,
            torch.Tensor,
            lambda host: mutated[id(host)] if id(host) in mutated else DeviceTensor(host),
        )


def _check_devices(name, args, kwargs, tensors):
    """Raise RuntimeError where CUDA would reject the combination of devices."""
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{name} got a CPU generator")
    if name in ("_to_copy", "copy_"):
        return
    if name in INDEXING_OPS:
        if not isinstance(args[0], DeviceTensor):
            raise RuntimeError(f"a CPU tensor got indices on {DEVICE}")
        return
    accepts_cpu_scalars = not name.startswith(("_fused", "cat", "stack"))
    for tensor in tensors:
        if not isinstance(tensor, DeviceTensor) and (tensor.ndim > 0 or not accepts_cpu_scalars):
            raise RuntimeError(f"{name} got tensors on two devices")


def _is_synchronizing(name, args, kwargs, is_output_on_device):
    if name in ("_to_copy", "copy_"):
        source = args[1] if name == "copy_" else args[0]
        is_transfer = isinstance(source, DeviceTensor) != is_output_on_device
        is_async_upload = is_output_on_device and kwargs.get("non_blocking")
        return is_transfer and not is_async_upload
    if name in INDEXING_OPS:
        indices = [index for index in args[1] if index is not None]
        return any(not isinstance(index, DeviceTensor) or index.dtype == torch.bool for index in indices)
    return name in SYNCHRONIZING_OPS


def _run_on_host(func, name, args, kwargs):
    args, *values = map_instances([args, *kwargs.values()], DeviceTensor, lambda tensor: tensor.host)
    kwargs = dict(zip(kwargs, values, strict=True))
    kwargs.pop("non_blocking", None)
    if kwargs.get("device") is not None:
        kwargs["device"] = torch.device("cpu")
    if name == "convolution_overrideable":
        func = torch.ops.aten.convolution.default
    elif name == "convolution_backward_overrideable":
        func = torch.ops.aten.convolution_backward.default
        bias_sizes = [args[0].shape[1]]
        args = (*args[:3], bias_sizes, *args[3:])
    return func(*args, **kwargs)


class ConstructorMode(TorchFunctionMode):
    """Intercepts the tensor constructors that bypass the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.Tensor.new_tensor and isinstance(args[0], DeviceTensor):
            return torch.tensor(args[1], dtype=args[0].dtype).to(DEVICE)
        if (
            func in (torch.tensor, torch.as_tensor)
            and torch.device(kwargs.get("device") or "cpu").type == DEVICE
        ):
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        return func(*args, **kwargs)


DISPATCH_MODE = DeviceDispatchMode()


@contextmanager
def use_fake_device():
    """Enable the device `DEVICE`, with every split resident on it, and yield its `DeviceDispatchMode`."""
    original_init = Split.__init__

    def init_on_device(self, *args, **kwargs):
        original_init(self, *args, **kwargs)
        self.tensor = self.tensor.to(self.device)

    torch.__future__.set_swap_module_params_on_conversion(True)
    with (
        patch.object(Split, "__init__", init_on_device),
        torch.autograd.set_multithreading_enabled(False),
        ConstructorMode(),
        DISPATCH_MODE,
    ):
        yield DISPATCH_MODE
