//! Tests of the built command and layer, on Intel's real runtimes. One program, so that it is linked once.

mod builds;
mod captures;
mod command;
mod compatibility;
mod debugging;
mod devices;
mod embedding;
mod entrances;
mod every_function;
mod exports;
mod host_time;
mod jobs;
mod layering;
mod manual;
mod releases;
mod safety;
mod schemas;
mod support;
mod xpti;
