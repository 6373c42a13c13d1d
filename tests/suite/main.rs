//! Tests of the built command and layer, on Intel's real runtimes. One program, so that it is linked once.

mod command;
mod devices;
mod entrances;
mod every_function;
mod releases;
mod safety;
mod schemas;
mod support;
mod viewers;
mod xpti;
