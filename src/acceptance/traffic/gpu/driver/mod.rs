//! One GPU, through its vendor's library. Those are loaded at run time, so neither building nor running needs a toolkit.

mod cuda;
mod hip;
mod nvml;

use std::ffi::{CStr, CString, c_char};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::acceptance::model::facts::{GpuName, GpuVendor};
use crate::units::Bytes;

/// Cards pin a GPU's memory in pages of this size. It is also a whole number of host pages, as dma-buf needs.
const PAGE: usize = 64 << 10;
/// More than our own context and the driver's reserve take.
const MOST_WHEN_IDLE: Bytes = Bytes::mib(2048);

#[derive(Debug, thiserror::Error)]
pub enum GpuError {
    #[error("{0}")]
    NoLibrary(String),
    #[error("the driver does not list it")]
    Unlisted,
    #[error("another process is using it")]
    Busy,
    #[error("{call} failed with {error}")]
    Call { call: &'static str, error: String },
    #[error("the driver does not offer it")]
    NoDmaBuf,
}

type Result<T> = std::result::Result<T, GpuError>;

/// What each vendor's library does for one GPU. Any thread may call it.
trait Driver: Send + Sync {
    fn model(&self) -> Result<String>;

    fn has_gpudirect(&self) -> bool;

    /// What is free, and what there is.
    fn memory(&self) -> Result<[usize; 2]>;

    fn allocate(&self, length: usize) -> Result<u64>;

    fn free(&self, address: u64);

    /// Returns only once the data is there.
    fn write(&self, address: u64, data: &[u8]) -> Result<()>;

    fn read(&self, address: u64, into: &mut [u8]) -> Result<()>;

    /// A dma-buf, and where in it the range begins.
    fn export(&self, address: u64, length: usize) -> Result<(OwnedFd, u64)>;
}

pub struct Gpu(Box<dyn Driver>);

impl Gpu {
    /// The addresses of the GPUs that the vendor's library lists.
    pub fn list(vendor: GpuVendor) -> Result<Vec<String>> {
        let addresses = match vendor {
            GpuVendor::Nvidia => cuda::list()?,
            GpuVendor::Amd => hip::list()?,
        };
        Ok(addresses.iter().map(|address| address.to_lowercase()).collect())
    }

    /// Fails with `Busy` if another process is using it. Where NVML can tell that, the GPU is not even touched.
    pub fn open(name: &GpuName) -> Result<Arc<Self>> {
        let address = CString::new(&*name.address).map_err(|_| GpuError::Unlisted)?;
        let gpu = Self(match name.vendor {
            GpuVendor::Nvidia if nvml::has_processes(&address) == Some(true) => return Err(GpuError::Busy),
            GpuVendor::Nvidia => Box::new(cuda::Cuda::open(&address)?),
            GpuVendor::Amd => Box::new(hip::Hip::open(&address)?),
        });
        // NVML may be missing, and in a container it does not see every process.
        let [free, total] = gpu.0.memory()?;
        if total.saturating_sub(free) > gpu.most_when_idle()? { Err(GpuError::Busy) } else { Ok(Arc::new(gpu)) }
    }

    /// With more of its memory in use, it counts as busy.
    pub fn most_when_idle(&self) -> Result<usize> {
        Ok((MOST_WHEN_IDLE.0 as usize).min(self.0.memory()?[1] / 2))
    }

    pub fn model(&self) -> Result<String> {
        self.0.model()
    }

    pub fn has_gpudirect(&self) -> bool {
        self.0.has_gpudirect()
    }

    /// In whole pages. Drivers align a small allocation to less than a page, so it takes one more.
    pub fn allocate(self: &Arc<Self>, length: usize) -> Result<Buffer> {
        let length = length.max(1).next_multiple_of(PAGE);
        Ok(Buffer { allocation: self.0.allocate(length + PAGE)?, length, gpu: self.clone() })
    }
}

/// Memory on a GPU, which the CPU cannot touch.
pub struct Buffer {
    gpu: Arc<Gpu>,
    allocation: u64,
    length: usize,
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.allocation.next_multiple_of(PAGE as u64)
    }

    pub fn length(&self) -> usize {
        self.length
    }

    fn range(&self, offset: usize, length: usize) -> u64 {
        assert!(offset + length <= self.length, "a range outside its GPU buffer");
        self.address() + offset as u64
    }

    pub fn write(&self, offset: usize, data: &[u8]) -> Result<()> {
        self.gpu.0.write(self.range(offset, data.len()), data)
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.gpu.0.read(self.range(offset, into.len()), into)
    }

    /// A dma-buf, and where in it the buffer begins.
    pub fn export(&self) -> Result<(OwnedFd, u64)> {
        self.gpu.0.export(self.address(), self.length)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.gpu.0.free(self.allocation);
    }
}

/// The text that a call writes into a buffer of the length that it is given.
fn text(fill: impl FnOnce(*mut c_char, i32) -> Result<()>) -> Result<String> {
    let mut bytes = [0_u8; 256];
    fill(bytes.as_mut_ptr().cast(), bytes.len() as i32 - 1)?;
    Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into_owned())
}

/// Declares the calls of a library that may have any of several file names. Older releases lack the `optional` ones.
macro_rules! library {
    (
        $files:expr;
        $($name:ident($($argument:ty),*) -> $result:ty;)*
        $(? $optional:ident($($optional_argument:ty),*) -> $optional_result:ty;)*
    ) => {
        #[allow(non_snake_case)]
        struct Library {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
            $($optional: Option<unsafe extern "C" fn($($optional_argument),*) -> $optional_result>,)*
        }

        impl Library {
            fn load() -> super::Result<Self> {
                let missing = |error: libloading::Error| {
                    super::GpuError::NoLibrary(std::error::Error::source(&error).unwrap_or(&error).to_string())
                };
                // SAFETY: the library is made to be loaded this way, and each signature is the one in its header. It
                // is never unloaded, as it keeps threads of its own.
                unsafe {
                    let open = |file| libloading::Library::new(file);
                    let [first, others @ ..] = $files;
                    let loaded = open(first).or_else(|error| others.into_iter().find_map(|file| open(file).ok()).ok_or(error));
                    let loaded = std::mem::ManuallyDrop::new(loaded.map_err(missing)?);
                    Ok(Self {
                        $($name: *loaded.get(stringify!($name).as_bytes()).map_err(missing)?,)*
                        $($optional: loaded.get(stringify!($optional).as_bytes()).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}
use library;
