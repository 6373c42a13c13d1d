//! What a kernel's hardware counters add up to, and what they say limits it.

use serde::Serialize;
use ur_trace::format::spans::Counters;

/// A unit that is used for this share of its peak is what holds a kernel back.
const BUSY: f64 = 50.0;
/// With less of either, the device is mostly empty.
const LEAST_ACTIVE: f64 = 80.0;
const LEAST_OCCUPANCY: f64 = 50.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Memory,
    Compute,
    TooLittleWork,
    /// The device is full, and still no unit is busy. Its warps wait, as for loads that depend on one another.
    Latency,
    /// For most of its time it waited for pages of shared USM.
    PageMigration,
}

/// Over the launches that have counters. Shares are means, by time, of the device's peak.
#[derive(Debug, Clone, Serialize)]
pub struct KernelCounters {
    pub launches: u64,
    pub limit: Limit,
    pub dram_read_bytes: u64,
    pub dram_written_bytes: u64,
    pub dram_bytes_per_second: u64,
    pub dram_percent: f64,
    pub cache_percent: Option<f64>,
    pub instructions: u64,
    pub compute_percent: f64,
    pub sm_active_percent: f64,
    pub occupancy_percent: f64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct CounterSum {
    launches: u64,
    /// Nanoseconds, bytes read, bytes written and instructions.
    totals: [u64; 4],
    /// Of DRAM, caches, compute, activity and occupancy, each times its nanoseconds.
    shares: [f64; 5],
    has_cache: bool,
    /// The time in which its launches waited for pages.
    pub paging_ns: u64,
}

impl Limit {
    pub fn name(self) -> &'static str {
        ["memory", "compute", "too little work", "latency", "page migration"][self as usize]
    }
}

impl KernelCounters {
    /// Of DRAM or a cache, whichever is busier.
    pub fn memory_percent(&self) -> f64 {
        self.dram_percent.max(self.cache_percent.unwrap_or(0.0))
    }
}

impl CounterSum {
    pub fn add(&mut self, counters: &Counters) {
        let shares = [
            counters.dram_percent,
            counters.cache_percent.unwrap_or(0.0),
            counters.compute_percent,
            counters.sm_active_percent,
            counters.occupancy_percent,
        ];
        let totals = [counters.ns, counters.dram_read_bytes, counters.dram_written_bytes, counters.instructions];
        let shares = shares.map(|share| f64::from(share) * counters.ns as f64);
        self.merge(&Self { launches: 1, totals, shares, has_cache: counters.cache_percent.is_some(), paging_ns: 0 });
    }

    pub fn merge(&mut self, other: &Self) {
        (self.launches, self.has_cache) = (self.launches + other.launches, self.has_cache || other.has_cache);
        self.paging_ns = self.paging_ns.saturating_add(other.paging_ns);
        self.totals.iter_mut().zip(other.totals).for_each(|(total, more)| *total = total.saturating_add(more));
        self.shares.iter_mut().zip(other.shares).for_each(|(share, more)| *share += more);
    }

    pub fn finish(&self) -> Option<KernelCounters> {
        let [ns, dram_read_bytes, dram_written_bytes, instructions] =
            Some(self.totals).filter(|totals| totals[0] > 0)?;
        let [dram_percent, cache, compute_percent, sm_active_percent, occupancy_percent] =
            self.shares.map(|share| share / ns as f64);
        let limit = match dram_percent.max(cache) {
            _ if self.paging_ns > ns / 2 => Limit::PageMigration,
            memory if memory >= BUSY.max(compute_percent) => Limit::Memory,
            _ if compute_percent >= BUSY => Limit::Compute,
            _ if sm_active_percent < LEAST_ACTIVE || occupancy_percent < LEAST_OCCUPANCY => Limit::TooLittleWork,
            _ => Limit::Latency,
        };
        Some(KernelCounters {
            launches: self.launches,
            limit,
            dram_read_bytes,
            dram_written_bytes,
            dram_bytes_per_second: ((dram_read_bytes as f64 + dram_written_bytes as f64) * 1e9 / ns as f64) as u64,
            dram_percent,
            cache_percent: self.has_cache.then_some(cache),
            instructions,
            compute_percent,
            sm_active_percent,
            occupancy_percent,
        })
    }
}
