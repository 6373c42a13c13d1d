//! The process that makes the calls. It reads lines of `<workload> <count>`, and answers each with nanoseconds.

use super::{kernel, way::ANSWER};
use crate::schema::HeaderFlag;
use anyhow::{Context, Result, bail};
use std::sync::{Barrier, atomic::AtomicU64, atomic::Ordering::Relaxed};
use std::{hint::black_box, io, path::Path, thread, time::Instant};
use ur_replay::client::{Client, Prepared, at};

struct Worker {
    client: Client,
    device: u64,
    context: u64,
    queue: u64,
    is_cuda: bool,
    buffers: Vec<u64>,
    /// With two allocations for its arguments.
    kernel: Option<[u64; 3]>,
}

/// Launches between waits, so that the queue stays short.
const LAUNCHES: u64 = 32;
const MAX_THREADS: usize = 16;

fn timed(work: impl FnOnce()) -> u64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as u64
}

/// The least that any tracer must do: read the time twice, and store 64 bytes.
fn floor(count: u64) -> u64 {
    let mut warm = [[0_u64; 8]; 64];
    timed(|| {
        for at in 0..count {
            let (before, after) = (ur_host::cycles(), ur_host::cycles());
            black_box(&mut warm)[at as usize % 64] = [before, after, at, 0, 0, 0, 0, 0];
        }
    })
}

/// The mean of `work` on as many threads as there are cores, up to [`MAX_THREADS`].
fn on_all_cores(work: impl Fn() -> u64 + Sync) -> Result<u64> {
    let (threads, total) = (thread::available_parallelism()?.get().min(MAX_THREADS), AtomicU64::new(0));
    let start = Barrier::new(threads);
    let each = || {
        start.wait();
        total.fetch_add(work(), Relaxed)
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(each)));
    Ok(total.into_inner() / threads as u64)
}

impl Worker {
    fn repeat(&self, count: u64, name: &str, named: &[(&str, u64)]) -> Result<u64> {
        // SAFETY: the handles were made in `start`, and are never released.
        unsafe { self.client.call(name, named) }?;
        let call = self.client.prepare(name, named)?;
        // SAFETY: the same call has just succeeded.
        Ok(timed(|| (0..count).for_each(|_| _ = unsafe { call.call(call.linked) })))
    }

    fn threads(&self, count: u64) -> Result<u64> {
        let call = self.client.prepare("urDeviceRetain", &[("hDevice", self.device)])?;
        // SAFETY: it retains the device, which any thread may do.
        on_all_cores(|| timed(|| (0..count).for_each(|_| _ = unsafe { call.call(call.linked) })))
    }

    /// What `count` calls would take if each were as slow as the 99.9th percentile.
    fn tail(&self, count: u64) -> Result<u64> {
        let call = self.client.prepare("urDeviceRetain", &[("hDevice", self.device)])?;
        // By nanoseconds, with all slower calls in the last.
        let mut calls = vec![0_u64; 1 << 20];
        for _ in 0..count {
            // SAFETY: it retains the device, which is never released.
            calls[timed(|| _ = unsafe { call.call(call.linked) }).min((1 << 20) - 1) as usize] += 1;
        }
        let mut slower = 0;
        let is_past = |calls: &u64| {
            slower += calls;
            slower > count / 1000
        };
        Ok(calls.iter().rposition(is_past).unwrap_or(0) as u64 * count)
    }

    /// Retains and releases of 256 buffers in random order, which leave a compressor little to find.
    fn varied(&self, count: u64) -> Result<u64> {
        let [mut retain, mut release] =
            [self.client.prepare("urMemRetain", &[])?, self.client.prepare("urMemRelease", &[])?];
        let mut random = count | 1;
        Ok(timed(|| {
            for _ in 0..count / 2 {
                random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                retain.arguments[0] = self.buffers[(random >> 56) as usize];
                release.arguments[0] = retain.arguments[0];
                // SAFETY: each release follows a retain of the same live buffer.
                unsafe { (retain.call(retain.linked), release.call(release.linked)) };
            }
        }))
    }

    fn kernel(&mut self) -> Result<[u64; 3]> {
        if self.kernel.is_none() {
            let named = [("hContext", self.context), ("hDevice", self.device), ("size", 4096)];
            // SAFETY: the context and the device are never released.
            let memory = || unsafe { self.client.make("urUSMDeviceAlloc", &named) };
            // SAFETY: the context is for that device, and both are alive.
            let kernel = unsafe { kernel::build(&self.client, self.context, self.device, self.is_cuda) }?;
            self.kernel = Some([kernel, memory()?, memory()?]);
        }
        self.kernel.context("no kernel")
    }

    /// A launch takes a hundred times as long as recording it, and varies more than that. So blocks of launches
    /// through the layer alternate with blocks that go straight to the loader, and both totals are returned.
    fn launch(&mut self, count: u64) -> Result<[u64; 2]> {
        let ([kernel, y, x], client, mut scalar, size) = (self.kernel()?, &self.client, 0_u32, 1_u64);
        let scalar = &raw mut scalar;
        let values = [(y, 8), (x, 8), (at(scalar), 4), (at(&size), 4)];
        let mut named =
            vec![("hQueue", self.queue), ("hKernel", kernel), ("workDim", 1), ("pGlobalWorkSize", at(&size))];
        let (mut calls, mut arguments, zero) = (Vec::<Prepared>::new(), Vec::new(), 0_u64);
        // Older adapters take a missing offset for an error.
        named.push(("pGlobalWorkOffset", at(&zero)));
        let has_arguments = client.schema.function("urEnqueueKernelLaunchWithArgsExp").is_some();
        let name = if has_arguments && client.schema.release.as_str() >= "2026" {
            for ((value, size), index) in values.into_iter().zip(0_u64..) {
                let kind = client.constant(if size == 8 {
                    "UR_EXP_KERNEL_ARG_TYPE_POINTER"
                } else {
                    "UR_EXP_KERNEL_ARG_TYPE_VALUE"
                })?;
                arguments.push([
                    client.constant("UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES")?,
                    0,
                    kind | index << 32,
                    size,
                    value,
                    0,
                ]);
            }
            named.extend([("numArgs", 4), ("pArgs", at(arguments.as_ptr()))]);
            "urEnqueueKernelLaunchWithArgsExp"
        } else {
            for ((value, size), index) in values.into_iter().zip(0..) {
                let name = if size == 8 { "urKernelSetArgPointer" } else { "urKernelSetArgValue" };
                let named = [("hKernel", kernel), ("argIndex", index), ("argSize", size), ("pArgValue", value)];
                // SAFETY: the kernel and its memory are alive, and the values outlive the call.
                unsafe { client.call(name, &named) }?;
                calls.push(client.prepare(name, &named)?);
            }
            "urEnqueueKernelLaunch"
        };
        // SAFETY: the queue and the kernel are alive, and the sizes outlive the call.
        unsafe { client.call(name, &named) }?;
        calls.push(client.prepare(name, &named)?);
        let (finish, mut totals) = (client.prepare("urQueueFinish", &[("hQueue", self.queue)])?, [0; 2]);
        for block in 0..2 * count.div_ceil(LAUNCHES) {
            let direct = block.count_ones() % 2 == 1;
            totals[usize::from(direct)] += timed(|| {
                for _ in 0..LAUNCHES {
                    // SAFETY: it points to the value of the kernel's argument, which is still alive.
                    unsafe { *scalar = (*scalar).wrapping_add(0x9e37_79b9) };
                    calls
                        .iter()
                        // SAFETY: these calls have just succeeded with the same arguments.
                        .for_each(|call| _ = unsafe { call.call(if direct { call.direct } else { call.linked }) });
                }
            });
            // SAFETY: the queue is never released.
            unsafe { finish.call(finish.linked) };
        }
        Ok(totals.map(|total| total * count / count.next_multiple_of(LAUNCHES)))
    }

    fn start(loader: &Path, wanted: usize) -> Result<(Self, String)> {
        let client = Client::start(loader, HeaderFlag::default().schema(loader)?)?;
        let devices = client.devices()?;
        let found = *devices
            .get(wanted)
            .with_context(|| format!("there are {} devices: see `urscope doctor`", devices.len()))?;
        let (name, device) = (client.describe(found)?, found.handle);
        // SAFETY: the list has that one device.
        let context = unsafe { client.make("urContextCreate", &[("DeviceCount", 1), ("phDevices", at(&device))]) }?;
        // SAFETY: the context has just been made for that device.
        let queue = unsafe { client.make("urQueueCreate", &[("hContext", context), ("hDevice", device)]) }?;
        let buffer = [("hContext", context), ("flags", client.constant("UR_MEM_FLAG_READ_WRITE")?), ("size", 64)];
        // SAFETY: the context is alive, and no host memory is given.
        let buffers = (0..256).map(|_| unsafe { client.make("urMemBufferCreate", &buffer) }).collect::<Result<_>>()?;
        let is_cuda = name.contains("CUDA");
        let name = format!("{name}, UR {}", client.schema.release);
        Ok((Self { client, device, context, queue, is_cuda, buffers, kernel: None }, name))
    }

    fn run(&mut self, workload: &str, count: u64) -> Result<[u64; 2]> {
        let (mut answer, device) = (0_u64, ("hDevice", self.device));
        let query = [
            device,
            ("propName", self.client.constant("UR_DEVICE_INFO_TYPE")?),
            ("propSize", 4),
            ("pPropValue", at(&raw mut answer)),
        ];
        let ns = match workload {
            "floor" => floor(count),
            "floors" => on_all_cores(|| floor(count))?,
            "retain" => self.repeat(count, "urDeviceRetain", &[device])?,
            "query" => self.repeat(count, "urDeviceGetInfo", &query)?,
            "threads" => self.threads(count)?,
            "tail" => self.tail(count)?,
            "varied" => self.varied(count)?,
            "launch" => return self.launch(count),
            _ => bail!("no workload is called {workload}"),
        };
        Ok([ns, 0])
    }
}

pub fn serve(loader: &Path, device: usize, start_peer: impl FnOnce() -> Result<()>) -> Result<()> {
    // Peers print to stdout, so the answers go to stderr.
    let (mut worker, name) = Worker::start(loader, device)?;
    start_peer()?;
    eprintln!("{ANSWER}{name}");
    for line in io::stdin().lines() {
        let line = line?;
        let (workload, count) = line.split_once(' ').context("no count")?;
        match worker.run(workload, count.parse()?) {
            Ok([linked, direct]) => eprintln!("{ANSWER}{linked} {direct}"),
            Err(error) => eprintln!("{ANSWER}{error:#}"),
        }
    }
    Ok(())
}
