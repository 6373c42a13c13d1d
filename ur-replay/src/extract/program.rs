//! Writes the C++ program that runs one launch, with its data and its README.

use super::bindings;
use crate::client::usm_allocator;
use crate::runner::{Runner, needs_addresses};
use crate::worker::{GPU_UNIT, PAGE};
use anyhow::Result;
use std::fmt::Write as _;
use std::{fs::File, io, io::Write, path::Path};
use ur_abi::Space;
use ur_trace::capture::{Captured, Reached};
use ur_trace::format::capture::{Argument, BLOCK, Dispatch, GUARD, Hash, Node, Program};
use ur_trace::format::{private_file, private_folder};
use ur_trace::names::printable;

const HARNESS: &str = include_str!("harness.hpp");
const README: &str = include_str!("README.template");

/// A C++ literal. Any byte of the program's text stays a byte of the string.
fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\?".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

fn braces<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("{{{}}}", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

/// Even the source holds the values of the launch's arguments, so only its owner may read any of it.
fn create(path: &Path) -> io::Result<File> {
    private_file().create_new(true).open(path)
}

struct Output<'a, 'b> {
    runner: &'a mut Runner<'b>,
    folder: &'a Path,
    body: String,
}

impl Output<'_, '_> {
    /// Returns the literal of the file's name. It is empty, and there is no file, if a block is not to be had.
    fn file(&mut self, name: String, blocks: &[Hash]) -> Result<String> {
        if !blocks.iter().all(|&hash| self.runner.has(hash)) {
            return Ok(literal(""));
        }
        let mut file = create(&self.folder.join(&name))?;
        blocks
            .iter()
            .try_for_each(|&hash| anyhow::Ok(file.write_all(&self.runner.block(hash)?.unwrap_or_default())?))?;
        Ok(literal(&name))
    }

    fn program(&mut self, Program { id, modules, link }: &Program) -> Result<()> {
        let mut all = Vec::new();
        for (at, module) in modules.iter().enumerate() {
            let file = self.file(
                format!("data/program{id}-{at}.{}", if module.is_binary { "bin" } else { "spv" }),
                &module.blocks,
            )?;
            let constants = braces(module.constants.iter().map(|(id, value)| format!("{{{id}, {}}}", braces(value))));
            let metadata = module.metadata.iter().map(|metadata| {
                format!(
                    "\n            {{{}, {}, {}, {}, {}}}",
                    literal(&metadata.name),
                    metadata.kind,
                    metadata.size,
                    metadata.is_number,
                    braces(&metadata.value)
                )
            });
            all.push(format!(
                "\n        Module{{{file}, {}, {}, {constants}, {}}}",
                module.is_binary,
                literal(&module.options),
                braces(metadata)
            ));
        }
        let link = link.as_deref().map_or("nullptr".into(), literal);
        Ok(writeln!(self.body, "    Handle program{id} = run.build({}, {link});", braces(all))?)
    }

    fn memory(&mut self, Reached { memory, before, .. }: &Reached, is_fixed: bool) -> Result<()> {
        let (id, size) = (memory.id, memory.size);
        let made = match (&memory.global, memory.space) {
            (Some((program, name)), _) => format!("global(program{program}, {}, {size})", literal(name)),
            (_, Space::Buffer) => format!("buffer({size})"),
            (_, space) => {
                let function = usm_allocator(space);
                let guard = memory.guard.map_or(-1, i32::from);
                match is_fixed && space != Space::Unknown {
                    true => format!("at_address({:#x}, {size}, {guard})", memory.address),
                    false => format!("usm(ur::{function}, {:#x}, {size}, {guard})", memory.address),
                }
            }
        };
        let file = self.file(format!("data/memory{id}.in"), &before.blocks)?;
        Ok(writeln!(self.body, "    Memory memory{id} = run.{made};\n    run.load(memory{id}, {file});")?)
    }

    fn dispatch(&mut self, dispatch: &Dispatch) -> Result<()> {
        let kernel = &self.runner.capture.kernels[&dispatch.kernel].0;
        let argument = |(index, argument): &(u32, Argument)| {
            let references = dispatch.references.iter().filter(|reference| reference.argument == *index);
            let mut addresses = references
                .map(|reference| (reference.offset, format!("memory{}.at({})", reference.memory, reference.at)));
            let made = match argument {
                Argument::Value(bytes) => format!(
                    "value({index}, {}, {})",
                    braces(bytes),
                    braces(addresses.map(|(offset, to)| format!("{{{offset}, {to}}}")))
                ),
                Argument::Pointer(address) => {
                    format!(
                        "pointer({index}, {})",
                        addresses.next().map_or(format!("{address:#x}"), |address| address.1)
                    )
                }
                Argument::Buffer { memory, part: None } => format!("buffer({index}, memory{memory}.start)"),
                Argument::Buffer { memory, part: Some((offset, size)) } => {
                    format!("buffer({index}, run.part(memory{memory}, {offset}, {size}))")
                }
                Argument::Local(size) => format!("local({index}, {size})"),
            };
            format!("\n        {made}")
        };
        let ([offset, size, group], arguments) =
            (dispatch.ranges.each_ref().map(braces), braces(dispatch.arguments.iter().map(argument)));
        let (program, symbol) = (kernel.program, literal(&kernel.symbol));
        Ok(writeln!(
            self.body,
            "    run.launch(program{program}, {symbol},\n        /* offset */ {offset}, /* size */ {size}, /* group */ {group}, {arguments});"
        )?)
    }

    fn expect(&mut self, launch: &Captured, reached: &Reached) -> Result<()> {
        let id = reached.memory.id;
        let file = match reached.is_changed() {
            true => self.file(format!("data/memory{id}.out"), &reached.after.blocks)?,
            false => literal(&format!("data/memory{id}.in")),
        };
        let element = self
            .runner
            .uses
            .of_memory(&launch.launch, id)
            .written
            .map(|element| element.to_string())
            .unwrap_or_default();
        let hashes: Vec<_> = reached.after.blocks.iter().flat_map(|hash| hash.to_le_bytes()).collect();
        let (way, digest) = (literal(&launch.way_to(&reached.memory)), ur_trace::format::capture::hash(&hashes));
        Ok(writeln!(self.body, "    run.expect(memory{id}, {way}, {}, {file}, {digest:#x}u);", literal(&element))?)
    }
}

pub fn write(runner: &mut Runner, launch: &Captured, folder: &Path) -> Result<()> {
    let capture = runner.capture;
    private_folder().create(folder.join("data"))?;
    let mut out = Output { runner, folder, body: String::new() };
    capture.code_of(&launch.launch).1.iter().try_for_each(|program| out.program(program))?;
    launch.reached.iter().try_for_each(|reached| out.memory(reached, needs_addresses(launch)))?;
    for node in &launch.launch.nodes {
        match node {
            Node::Kernel(dispatch) => out.dispatch(dispatch)?,
            Node::Copy { from, to, size } => writeln!(
                out.body,
                "    run.write(memory{}, {}, run.read(memory{}, {}, {size}));",
                to.0, to.1, from.0, from.1
            )?,
            Node::Fill { to, size, pattern } => {
                writeln!(out.body, "    run.write(memory{}, {}, repeated({}, {size}));", to.0, to.1, braces(pattern))?
            }
        }
    }
    launch.reached.iter().filter(|_| launch.outcome().is_some()).try_for_each(|reached| out.expect(launch, reached))?;
    let (device, body, has_results) = (&launch.launch.device, out.body, launch.outcome().is_some());
    let source = format!(
        "// One launch of a program. README.md says how to build and run this.\n#include \"harness.hpp\"\n\n\
         int main(int count, char **arguments) {{\n    Run run({}, count, arguments);\n{body}    return run.finish({has_results});\n}}\n",
        literal(device)
    );
    let facts = [
        format!("Kernel:  {}", capture.name(&launch.launch)),
        format!("Program: {}, call {}", capture.process.name(), launch.call),
        format!("Device:  {device}"),
        format!("Runtime: {} back end, UR {}", launch.launch.backend, capture.process.runtime.release),
    ];
    let facts: String = facts.iter().map(|fact| format!("    {}\n", printable(fact))).collect();
    let sizes = format!("constexpr Word PAGE = {PAGE}, GUARD = {GUARD}, BLOCK = {BLOCK}, GPU_UNIT = {GPU_UNIT};");
    // The program's own text is in the source, and must not choose what the header holds.
    let allocators = [Space::Host, Space::Shared, Space::Device].map(|space| format!("ur::{}\n", usm_allocator(space)));
    let files = [
        ("reproducer.cpp", source),
        ("harness.hpp", HARNESS.replace("{sizes}", &sizes)),
        ("ur.hpp", bindings::header(&(allocators.concat() + HARNESS))),
        ("README.md", README.replace("{facts}\n", &facts)),
    ];
    Ok(files.iter().try_for_each(|(name, text)| create(&folder.join(name))?.write_all(text.as_bytes()))?)
}

#[test]
fn text_cannot_leave_its_literal() {
    assert_eq!(literal("a\"); x(\"\\\n??/é"), r#""a\042); x(\042\134\012\077\077/\303\251""#);
}
