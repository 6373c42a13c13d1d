//! Holds the evaluator against a real device. Seeded random kernels mark bytes on the CPU device, and those bytes must be
//! what the evaluator says of the same source as SPIR-V, optimized or not, and as PTX.

use super::wrong::{fatbins, record_code, replace_code};
use crate::support::*;
use fastrand::Rng;
use std::{convert::Infallible, fs, path::Path, path::PathBuf};
use ur_kernel::{Answer, Bytes};
use ur_model::{Job, Kernels, Model};
use ur_trace::{Event, Filter, Recording, Timeline};
use xtask::compile::{GPU_RELEASE, for_spirv};

const KERNELS: usize = 60;
const SIZE: usize = 2048;

/// Each kernel gets a cleared `out`, and prints it as one line of digits.
const FRAME: &str = r#"
#include <sycl/sycl.hpp>
using namespace sycl;
using U = unsigned;
using L = unsigned long;
struct Table { U steps[4]; unsigned char *parts[2]; };
__attribute__((noinline)) U mix(U left, U right) { return left < right ? right - left : left + 3 * right; }
int main() {
  queue q{property::queue::in_order()};
  auto *out = malloc_shared<unsigned char>(SIZE, q);
  U *data = malloc_shared<U>(64, q);
  for (U at = 0; at < 64; at++) data[at] = at * 37 % 101;
  const Table table{{3, 0, 17, 40}, {out, out + SIZE / 2}};
  const auto run = [&](nd_range<2> range, auto kernel) {
    std::fill_n(out, SIZE, 0);
    q.parallel_for(range, kernel).wait();
    for (U at = 0; at < SIZE; at++) putchar('0' + (out[at] != 0));
    putchar('\n');
  };
  KERNELS
  free(out, q), free(data, q);
}
"#;

struct Writer {
    random: Rng,
    /// So many variables are in scope: `v0`, `v1` and so on.
    variables: usize,
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    /// An unsigned number. No operation in it is undefined.
    fn number(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match self.random.u8(..10) {
                0..2 => format!("{}u", self.random.u32(..40)),
                2..5 if self.variables > 0 => format!("v{}", self.random.usize(..self.variables)),
                _ => self.pick(&["x", "x", "x", "y", "y", "lane", "group", "n", "m"]).into(),
            };
        }
        let (left, right) = (self.number(depth - 1), self.number(self.random.clone().u32(..depth)));
        let (small, test) = (self.random.u32(1..12), self.test(0));
        match self.random.u8(..24) {
            0..5 => format!("({left} + {right})"),
            5..8 => format!("({left} * {small}u + {right})"),
            8 => format!("({left} * n + {right})"),
            9 | 10 => format!("({left} - {right})"),
            11 | 12 => format!("({left} {} {})", self.pick(&["/", "%"]), self.pick(&["n", "m", "4u", "7u"])),
            13 => format!("({left} {} {}u)", self.pick(&["<<", ">>"]), small % 5),
            14 => format!("({left} {} {small}u)", self.pick(&["&", "|", "^"])),
            15 => format!("({left} {} {right})", self.pick(&["&", "|", "^", "*"])),
            16 => format!("({test} ? {left} : {right})"),
            17 => format!("U(sycl::{}(int({left}), int({right})))", self.pick(&["min", "max"])),
            18 => format!("U({}({left}))", self.pick(&["short", "int8_t", "uint8_t"])),
            19 => format!("U(int({left} - 9u) {} {small})", self.pick(&["/", "%", ">>"])),
            20 => format!("U((L({left}) * {small}u + {right}) >> 1)"),
            21 => format!("table.steps[{left} % 4]"),
            22 => format!("mix({left}, {right})"),
            _ => format!("data[{left} % 64]"),
        }
    }

    fn test(&mut self, depth: u32) -> String {
        let (left, right, op) =
            (self.number(depth), self.number(0), self.pick(&["<", "<", "<=", ">", ">=", "==", "!="]));
        match self.random.u8(..6) {
            0 if depth > 0 => format!("({left} {op} {right} {} {})", self.pick(&["&&", "||"]), self.test(depth - 1)),
            1 => format!("(int({left} - 5u) {op} int({right}))"),
            _ => format!("({left} {op} {right})"),
        }
    }

    fn with_variable(&mut self, depth: u32) -> String {
        self.variables += 1;
        let inside = self.statement(depth);
        self.variables -= 1;
        inside
    }

    fn statement(&mut self, depth: u32) -> String {
        let (own, index, other) = (format!("v{}", self.variables), self.number(2), self.number(1));
        let Some(depth) = depth.checked_sub(1) else {
            return match self.random.u8(..6) {
                0 => format!("out[{index} % SIZE] = 1;"),
                1 => format!("table.parts[{other} & 1][{index} % (SIZE / 2)] = 1;"),
                2 => format!("if (U at = {index}; at < SIZE / 4) reinterpret_cast<int *>(out)[at] = -1;"),
                3 => format!("if (int at = {index}; at >= 0 && at < SIZE) out[at] = 1;"),
                _ => format!("if (U at = {index}; at < SIZE) out[at] = 1;"),
            };
        };
        let (end, step) =
            (self.pick(&["n", "m", "100u", "3u", "x", "n * m"]), self.pick(&["1u", "1u", "2u", "5u", "m"]));
        match self.random.u8(..10) {
            0 | 1 => format!("if {} {{ {} }}", self.test(1), self.statement(depth)),
            2 => format!("if {} {{ {} }} else {{ {} }}", self.test(1), self.statement(depth), self.statement(depth)),
            3 | 4 => format!(
                "for (U {own} = {other} % 16; {own} < {end}; {own} += {step}) {{ {} }}",
                self.with_variable(depth)
            ),
            5 => {
                format!("for (int turn = {end}; turn != 0; turn--) {{ U {own} = turn; {} }}", self.with_variable(depth))
            }
            6 => {
                let (inside, test) = (self.with_variable(depth), self.test(1));
                format!("for (U {own} = 1; {own} < {end}; {own} *= 2) {{ {inside} if {test} break; }}")
            }
            7 => {
                format!("{{ U {own} = {index}; if {} {own} += {other}; {} }}", self.test(1), self.with_variable(depth))
            }
            8 => format!(
                "{{ U list[4] = {{x, n, y, 9}}; list[{other} % 4] = {index}; U {own} = list[{} % 4]; {} }}",
                self.number(0),
                self.with_variable(depth)
            ),
            _ => format!("{} {}", self.statement(depth), self.statement(depth)),
        }
    }

    fn kernel(&mut self) -> String {
        let [rows, height, columns, width] = [3, 2, 4, 12].map(|most| self.random.u32(1..=most));
        let (n, m, depth) = (self.random.u32(1..40), self.random.u32(1..12), self.random.u32(..4));
        format!(
            "run({{{{{}, {}}}, {{{height}, {width}}}}}, [=, n = {n}u, m = {m}u](nd_item<2> item) {{\n    U x = item.get_global_id(1), \
             y = item.get_global_id(0), lane = item.get_local_id(1), group = item.get_group(1);\n    {}\n  }});\n  ",
            rows * height,
            columns * width,
            self.statement(depth)
        )
    }
}

fn source(seed: u64) -> PathBuf {
    let mut writer = Writer { random: Rng::with_seed(seed), variables: 0 };
    let kernels: String = (0..KERNELS).map(|_| writer.kernel()).collect();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("random-{seed}/kernels.cpp"));
    fs::create_dir_all(path.with_file_name("")).unwrap();
    fs::write(&path, FRAME.replace("KERNELS", &kernels).replace("SIZE", &SIZE.to_string())).unwrap();
    path
}

/// Of a sample of the bytes: how many the evaluator has decided, and how many there were.
#[derive(Debug, Default)]
struct Score {
    marked: [u32; 2],
    clear: [u32; 2],
}

impl Score {
    fn judge(&mut self, job: &Job, marks: &[u8], name: &str) {
        assert!(job.launch.is_some() && !job.writes_anywhere, "{name}: {:?}", job.doubt);
        let spans = job.parts.iter().flat_map(|part| part.spans().map(move |span| (part, span)));
        let writes: Vec<_> = spans.filter(|(_, span)| span.way.writes()).collect();
        let (start, mut sampled) = (writes.first().map_or(0, |(part, _)| part.area.start), [0_u32; 2]);
        for (offset, is_marked) in marks.iter().map(|&mark| mark == b'1').enumerate() {
            let byte = i128::from(start) + offset as i128;
            let mut near = writes.iter().filter(|(_, span)| span.bytes.holds(byte)).peekable();
            assert!(!is_marked || near.peek().is_some(), "{name}: byte {offset} is outside the bounds");
            sampled[usize::from(is_marked)] += 1;
            if !sampled[usize::from(is_marked)].is_power_of_two() {
                continue;
            }
            let find = |(part, span): &(&ur_model::Part<'_>, _)| {
                part.find(span, Some(Bytes::between(byte, byte)), &mut 2_000_000).map(|witness| witness.is_sure)
            };
            let answers: Vec<_> = near.map(find).collect();
            let (is_taken, is_spared) =
                (answers.contains(&Answer::Yes(true)), answers.iter().all(|answer| *answer == Answer::No));
            assert!(if is_marked { !is_spared } else { !is_taken }, "{name}: byte {offset} gives {answers:?}");
            let [decided, all] = if is_marked { &mut self.marked } else { &mut self.clear };
            (*decided, *all) = (*decided + u32::from(is_taken || is_spared), *all + 1);
        }
    }
}

fn judge_recording(lab: &Lab, printed: &str, form: &str) {
    let (recording, filter) = (Recording::open(&lab.path("rec")).unwrap(), Filter::default());
    let (process, mut score, mut lines) = (&recording.processes[0], Score::default(), printed.lines().enumerate());
    let kernels = Kernels::of(process);
    let mut model = Model::with_kernels(process, &filter, &kernels);
    let Ok(_) = Timeline::new(&recording, &filter).for_each(|event| {
        if let Event::Call(call) = event
            && let Some(job) = model.see(&call, |_, facts| facts.job.clone()).filter(|job| job.kernel.is_some())
        {
            let (position, marks) = lines.next().unwrap();
            score.judge(&job, marks.as_bytes(), &format!("kernel {position} of {form}"));
        }
        Ok::<_, Infallible>(())
    });
    println!("{form}: {score:?}");
    let is_mostly_decided = |[decided, all]: [u32; 2]| 10 * decided > 6 * all;
    assert!(
        lines.next().is_none() && is_mostly_decided(score.marked) && is_mostly_decided(score.clear),
        "{form}: {score:?}"
    );
}

/// `URSCOPE_TEST_SEEDS=N` tries so many programs.
#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn the_bytes_that_change_on_a_device_are_those_that_the_evaluator_gives() {
    let lab = Lab::new(GPU_RELEASE);
    for seed in 0..std::env::var("URSCOPE_TEST_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        let (source, mut printed) = (source(seed), String::new());
        for level in ["-O0", "-O2"] {
            printed = record_code(&lab, &for_spirv(&source, level).unwrap(), "").out;
            judge_recording(&lab, &printed, &format!("seed {seed} with {level}"));
        }
        replace_code(&lab, &fatbins(&source).into_iter().max_by_key(Vec::len).unwrap());
        judge_recording(&lab, &printed, &format!("seed {seed} as PTX"));
    }
}
