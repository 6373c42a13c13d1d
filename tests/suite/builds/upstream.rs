//! Builds of upstream's source. `URSCOPE_TEST_UR_INSTALLS` lists their install folders, as `PATH` would. Each has a
//! shared loader with the tracing layer, and the mock adapter.

use crate::every_function::stand_in::{caller_with, functions};
use crate::every_function::{assert_printed, program};
use crate::releases::hold_against_log;
use crate::support::*;
use serde_json::Value;
use std::{env, fmt::Write, fs, path::Path, path::PathBuf, process::Command, sync::LazyLock};
use ur_abi::{SHARED_LOADER, Schema, is_adapter_function};

fn installs() -> Vec<PathBuf> {
    let listed = env::var_os("URSCOPE_TEST_UR_INSTALLS");
    if listed.is_none() {
        skip_anywhere("it needs builds of upstream's source, with URSCOPE_TEST_UR_INSTALLS set to their folders");
    }
    listed.iter().flat_map(env::split_paths).inspect(|install| eprintln!("on {}", install.display())).collect()
}

fn header(install: &Path) -> PathBuf {
    Installation { version: install.display().to_string(), prefix: install.into() }.api_header().unwrap()
}

/// With upstream's log on stdout.
fn on(install: &Path, adapter: &Path, mut command: Command) -> Command {
    command.env("LD_LIBRARY_PATH", install.join("lib")).env("UR_ADAPTERS_FORCE_LOAD", adapter);
    command.env("UR_ENABLE_LAYERS", "UR_LAYER_TRACING").env("UR_LOG_TRACING", "level:info;output:stdout");
    command
}

/// The log shows no more than the first element behind a pointer whose length the header gives only in prose. It shows
/// a version as a number, and some outputs only by their address.
fn is_beyond_log(name: &str, value: &Value) -> bool {
    static OVERRIDDEN: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let lines = include_str!("../../../ur-abi/overrides.toml").lines().filter_map(|line| line.split_once(" = {"));
        lines.filter_map(|(member, _)| member.trim_matches('"').rsplit('.').next()).collect()
    });
    let mut inner = value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value));
    let mut items = value.as_array().into_iter().flatten();
    OVERRIDDEN.contains(&name)
        || ["pVersion", "ppMem"].contains(&name)
        || inner.any(|member| is_beyond_log(member.0, member.1))
        || items.any(|item| is_beyond_log("", item))
}

/// An adapter that has every function in the schema's tables.
fn build_adapter(lab: &Lab, schema: &Schema) -> PathBuf {
    let mut code = functions(&schema.functions, "adapter_");
    for table in &schema.tables {
        let entries: String = table.functions.iter().map(|name| format!("*table++ = adapter_{name};")).collect();
        writeln!(code, "int {}(int version, void **table) {{ {entries} return 0; }}", table.getter).unwrap();
    }
    fs::write(lab.path("adapter.c"), code).unwrap();
    lab.command("gcc").args(["-shared", "-fPIC", "adapter.c", "-o"]).arg(lab.path("libadapter.so")).ok();
    lab.path("libadapter.so")
}

#[test]
#[ignore = "needs builds of upstream's source: cargo xtask test --all"]
fn every_function_arrives_unchanged_and_is_as_in_upstreams_log() {
    for install in installs() {
        let (lab, loader) = (Lab::latest(), install.join("lib").join(SHARED_LOADER));
        let schema = Schema::parse(&lab.urscope("schema").arg(&loader).ok().out).unwrap();
        let adapter = build_adapter(&lab, &schema);
        let called = schema.functions.iter().filter(|function| is_adapter_function(&function.name));
        // The log shows the first byte of a binary.
        let first = "CHECK(mmap((void *)(1L << 40), 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) \
            && !urLoaderInit(0, 0));";
        let (code, expected) = program(&schema, called, (1 << 40, (1 << 40) + (1 << 20)), first);
        let code = format!("#include <sys/mman.h>\n{code}");
        let program =
            caller_with(&lab, &code, &header(&install), &[loader.to_str().unwrap(), adapter.to_str().unwrap()]);
        let ran = on(&install, &adapter, lab.record("--device off", &program)).ok();
        assert_eq!(ran.err, "");
        let (calls, logged, compared) = hold_against_log(&lab, &ran.out, is_beyond_log);
        assert_printed(&calls, &expected);
        eprintln!("{}: {logged} calls and {compared} values are as in the log", install.display());
        assert!(logged == calls.len() && compared > 3 * logged, "{logged} calls, {compared} values");
    }
}

#[test]
#[ignore = "needs builds of upstream's source: cargo xtask test --all"]
fn a_program_on_the_mock_adapter_is_traced_with_the_default_flags() {
    let code = "#define MUST(call) if (call) return __LINE__;
        int main() {
          ur_loader_config_handle_t config; ur_adapter_handle_t adapter; ur_context_handle_t context; ur_queue_handle_t queue;
          ur_device_handle_t device; ur_event_handle_t event; void *memory; char byte = 1;
          MUST(urLoaderConfigCreate(&config) || urLoaderConfigSetMockingEnabled(config, 1) || urLoaderInit(0, config))
          MUST(urAdapterGet(1, &adapter, 0) || urDeviceGet((void *)adapter, UR_DEVICE_TYPE_ALL, 1, &device, 0))
          MUST(urContextCreate(1, &device, 0, &context) || urQueueCreate(context, device, 0, &queue))
          MUST(urUSMDeviceAlloc(context, device, 0, 0, 64, &memory) || urEnqueueUSMFill(queue, memory, 1, &byte, 64, 0, 0, &event))
          MUST(urEventWait(1, &event) || urEventRelease(event) || urUSMFree(context, memory) || urQueueRelease(queue))
          MUST(urContextRelease(context) || urAdapterRelease(adapter) || urLoaderTearDown() || urLoaderConfigRelease(config))
        }";
    for install in installs() {
        let (lab, lib) = (Lab::latest(), install.join("lib"));
        let program = caller_with(&lab, code, &header(&install), &[lib.join(SHARED_LOADER).to_str().unwrap()]);
        let ran = on(&install, &lib.join("libur_adapter_mock.so.0"), lab.record("", &program)).ok();
        assert_eq!(ran.err, "");
        assert_eq!(hold_against_log(&lab, &ran.out, is_beyond_log).1, 12);
        assert_has(&lab.urscope("check rec").ok().out, "0 errors, 0 warnings.");
    }
}
