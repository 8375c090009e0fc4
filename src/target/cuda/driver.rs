//! The few calls of CUDA's driver that we make, through cudarc.
//!
//! Nothing is ever freed. Freeing waits for the card, which may hang, and the agent's end frees
//! all.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUjit_option, CUresult};
use cudarc::driver::{DriverError, result};

use crate::signal::{Error, LaunchShape, Result};

/// The built-in PTX is that of CUDA 12.0.
const OLDEST_DRIVER: i32 = 12_000;

/// Room for a word from each SM, and the marker's start.
const REPORT_WORDS: usize = 4096;

/// An address in the card's memory.
pub type Address = u64;

fn explain(error: DriverError) -> Error {
    let text = |text: Result<&CStr, DriverError>| {
        text.map_or("unknown".into(), |text| text.to_string_lossy().into_owned())
    };
    let remedy = match error.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
            "use smaller buffers or fewer copies, or split the sweep; every configuration keeps \
             its own"
        }
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS => {
            "check the buffers' sizes against the launch shape; `compute-sanitizer` finds the \
             access"
        }
        CUresult::CUDA_ERROR_LAUNCH_TIMEOUT => {
            "the card drives a display, which limits a launch to seconds; shorten the calls"
        }
        CUresult::CUDA_ERROR_INVALID_VALUE | CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => {
            "check the grid, the block and the shared memory against the card's limits"
        }
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
            "the PTX is newer than the driver: compile it with an older CUDA, or update the driver"
        }
        CUresult::CUDA_ERROR_INVALID_PTX | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU => {
            "correct the PTX, and check that its .target is not newer than the card"
        }
        CUresult::CUDA_ERROR_NO_DEVICE => {
            "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; under Slurm, ask for a card with \
             --gres=gpu:1"
        }
        CUresult::CUDA_ERROR_LAUNCH_FAILED
        | CUresult::CUDA_ERROR_ASSERT
        | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION => {
            "the kernel trapped or failed an assertion; check its arguments"
        }
        _ => "check the card with `nvidia-smi` and `wattbench doctor`",
    };
    Error::target(format!("{} ({})", text(error.error_string()), text(error.error_name())), remedy)
}

fn check(code: CUresult) -> Result<()> {
    code.result().map_err(explain)
}

/// A card as CUDA sees it.
#[derive(Debug, Clone)]
pub struct Device {
    pub index: usize,
    /// As NVML writes it.
    pub uuid: String,
    pub name: String,
    /// Ten times the compute capability.
    pub architecture: u32,
    pub sm_count: u32,
    pub l2_bytes: u64,
    pub memory_bytes: u64,
    /// Whether only one process at a time may have a context.
    pub is_exclusive: bool,
    handle: sys::CUdevice,
}

fn device(index: i32) -> Result<Device, DriverError> {
    let handle = result::device::get(index)?;
    // SAFETY: the handle is the driver's own, here and below.
    let number = |attribute| {
        unsafe { result::device::get_attribute(handle, attribute) }.map(|value| value as u32)
    };
    let hex: String =
        result::device::get_uuid(handle)?.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(Device {
        index: index as usize,
        uuid: format!(
            "GPU-{}-{}-{}-{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..]
        ),
        name: result::device::get_name(handle)?,
        architecture: 10 * number(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + number(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        sm_count: number(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            .min(REPORT_WORDS as u32 - 1),
        l2_bytes: number(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        memory_bytes: unsafe { result::device::total_mem(handle) }? as u64,
        is_exclusive: number(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? != 0,
        handle,
    })
}

/// Starts the driver, which opens no context, and gives the newest CUDA that it runs.
pub fn version() -> Result<i32> {
    // SAFETY: this only tries to load the library; every other call panics without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::target(
            "the target has no GPU that CUDA can use: NVIDIA's driver (libcuda) cannot be loaded",
            "install the driver; a container needs `--gpus all` or `--nv`; `--bench virtual` \
             needs no GPU",
        ));
    }
    result::init().map_err(|error| explain(error).at("the target has no GPU that CUDA can use"))?;
    let mut version = 0;
    // SAFETY: it writes one integer.
    check(unsafe { sys::cuDriverGetVersion(&mut version) })?;
    if version < OLDEST_DRIVER {
        let cause = format!(
            "the driver runs CUDA {}.{}, and 12.0 is needed",
            version / 1000,
            version % 1000 / 10
        );
        return Err(Error::target(cause, "install driver 525 or newer"));
    }
    Ok(version)
}

pub fn devices() -> Result<Vec<Device>> {
    version()?;
    (0..result::device::get_count().map_err(explain)?)
        .map(|index| device(index).map_err(explain))
        .collect()
}

#[derive(Debug, Clone, Copy)]
pub struct Module(sys::CUmodule);

#[derive(Debug, Clone, Copy)]
pub struct Function(sys::CUfunction);

/// A card's context, with one stream.
pub struct Context {
    pub device: Device,
    context: sys::CUcontext,
    stream: sys::CUstream,
    /// Host memory that kernels write, so that a timestamp costs no copy.
    report: *const u64,
    pub report_address: Address,
}

// SAFETY: the driver's handles may be used from any thread that has entered the context.
unsafe impl Send for Module {}
unsafe impl Send for Function {}
unsafe impl Send for Context {}

// SAFETY, for each call below: handles come from the driver and are never released, and host
// pointers outlive the call. A wrong device address can fail only the context, which then says so.
impl Context {
    pub fn open(device: Device) -> Result<Self> {
        let context = unsafe { result::primary_ctx::retain(device.handle) }.map_err(explain)?;
        unsafe { result::ctx::set_current(context) }.map_err(explain)?;
        let stream =
            result::stream::create(result::stream::StreamKind::Default).map_err(explain)?;
        let (mut report, mut report_address) = (ptr::null_mut(), 0);
        unsafe {
            check(sys::cuMemHostAlloc(
                &mut report,
                8 * REPORT_WORDS,
                sys::CU_MEMHOSTALLOC_DEVICEMAP,
            ))?;
            report.write_bytes(0, 8 * REPORT_WORDS);
            check(sys::cuMemHostGetDevicePointer_v2(&mut report_address, report, 0))?;
        }
        Ok(Self { device, context, stream, report: report.cast(), report_address })
    }

    /// Each thread does this before any other call.
    pub fn enter(&self) -> Result<()> {
        unsafe { result::ctx::set_current(self.context) }.map_err(explain)
    }

    /// Loads PTX or a cubin. A refusal has the compiler's message.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        let (image, mut log, mut module) =
            ([image, &[0]].concat(), vec![0_u8; 8192], ptr::null_mut());
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let mut values =
            [log.as_mut_ptr().cast(), ptr::without_provenance_mut::<c_void>(log.len())];
        let code = unsafe {
            sys::cuModuleLoadDataEx(
                &mut module,
                image.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        };
        check(code).map(|()| Module(module)).map_err(|mut error| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            error.cause = format!("{}\n{log}", error.cause).trim_end().to_owned();
            error
        })
    }

    pub fn function(&self, module: Module, name: &str, shared_bytes: u32) -> Result<Function> {
        let name = CString::new(name).unwrap_or_default();
        let function = unsafe { result::module::get_function(module.0, name) }.map_err(explain)?;
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let mut allowed = 0;
        check(unsafe { sys::cuFuncGetAttribute(&mut allowed, attribute, function) })?;
        // It is only ever raised, since the configurations of a sweep share the function.
        if shared_bytes as i32 > allowed {
            check(unsafe { sys::cuFuncSetAttribute(function, attribute, shared_bytes as i32) })?;
        }
        Ok(Function(function))
    }

    /// How many threads of a launch with blocks of this size can run at once.
    pub fn resident_threads(&self, function: Function, threads: u32) -> Result<u64> {
        let mut blocks = 0;
        check(unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                function.0,
                threads as i32,
                0,
            )
        })?;
        Ok(blocks as u64 * u64::from(threads * self.device.sm_count))
    }

    pub fn allocate(&self, bytes: u64) -> Result<Address> {
        unsafe { result::malloc_sync(bytes as usize) }.map_err(explain)
    }

    pub fn upload(&self, to: Address, bytes: &[u8]) -> Result<()> {
        unsafe { result::memcpy_htod_sync(to, bytes) }.map_err(explain)
    }

    pub fn download<const N: usize>(&self, from: Address) -> Result<[u32; N]> {
        let mut words = [0; N];
        unsafe { result::memcpy_dtoh_sync(&mut words, from) }.map(|()| words).map_err(explain)
    }

    /// Queues a copy within the card.
    pub fn copy(&self, to: Address, from: Address, bytes: u64) -> Result<()> {
        unsafe { result::memcpy_dtod_async(to, from, bytes as usize, self.stream) }.map_err(explain)
    }

    /// Queues a launch. The driver reads as many bytes of each argument as the kernel declares,
    /// so callers hold their arguments against its signature.
    pub fn launch(
        &self,
        function: Function,
        shape: LaunchShape,
        shared_bytes: u32,
        arguments: &[&[u8]],
    ) -> Result<()> {
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let (grid, block) = (shape.grid.into(), shape.block.into());
        unsafe {
            result::launch_kernel(function.0, grid, block, shared_bytes, self.stream, &mut pointers)
        }
        .map_err(explain)
    }

    /// Whether all that was queued has run.
    pub fn is_idle(&self) -> Result<bool> {
        match unsafe { sys::cuStreamQuery(self.stream) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            code => check(code).map(|()| true),
        }
    }

    /// A word that a kernel wrote at `report_address`.
    pub fn reported(&self, word: usize) -> u64 {
        assert!(word < REPORT_WORDS);
        unsafe { self.report.add(word).read_volatile() }
    }
}

pub fn line_of(blocks: u32, threads: u32) -> LaunchShape {
    LaunchShape { grid: [blocks, 1, 1], block: [threads, 1, 1] }
}
