//! A debugger's breakpoints in functions that start with the layer's jump.

use crate::support::*;
use std::fs;

/// The usual ways to start a function. Each has its name, its first instructions, and those that undo them.
const PROLOGUES: [(&str, &[&str], &str); 4] = [
    ("urQueueFinish", &["push %rbp", "mov %rsp, %rbp", "push %rbx", "push %r12"], "pop %r12; pop %rbx; pop %rbp"),
    ("urQueueFlush", &["endbr64", "push %rbp", "mov %rsp, %rbp", "sub $16, %rsp"], "leave"),
    ("urQueueRetain", &["endbr64", "push %rbp", "push %r14", "push %rbx"], "pop %rbx; pop %r14; pop %rbp"),
    ("urQueueRelease", &["push %r15", "push %rbp", "push %rbx", "push %rax"], "add $24, %rsp; pop %r15"),
];

/// It does to itself what a debugger would, for each instruction of a prologue, and prints which breakpoints were hit.
const DEBUGGER: &str = r#"
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
static unsigned char *place, hidden, was_hit;
static void on_trap(int signal, siginfo_t *info, void *context) {
    *place = hidden, was_hit = 1, ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]--;
}
static void try(int (*function)(void *), unsigned char *instruction) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, 0);
    mprotect((void *)((long)instruction & -4096), 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    place = instruction, hidden = *place, was_hit = 0, *place = 0xcc;
    int result = function(0);
    *place = hidden;
    putchar(result != 7 ? '!' : was_hit ? 'x' : '-');
}
int urLoaderInit(int flags, void *config) { return flags + !!config; }
"#;

#[test]
fn a_breakpoint_on_any_instruction_does_no_harm() {
    let (lab, mut code, mut main) = (Lab::latest(), DEBUGGER.to_owned(), String::new());
    for (name, prologue, epilogue) in PROLOGUES {
        let labelled = prologue.iter().enumerate().map(|(at, instruction)| format!("{name}_{at}: {instruction};"));
        let body = format!("{} mov $7, %eax; {epilogue}; ret", labelled.collect::<String>());
        code += &format!(
            "asm(\".text; .globl {name}; .type {name}, @function; {name}: {body}; .size {name}, . - {name}\");\n"
        );
        for at in 0..prologue.len() {
            main +=
                &format!("extern int {name}(void *); extern unsigned char {name}_{at}[]; try({name}, {name}_{at});");
        }
        main += "puts(\"\");";
    }
    fs::write(lab.path("debugged.c"), format!("{code} int main() {{ {main} }}")).unwrap();
    for placement in ["-pie", "-no-pie"] {
        lab.command("gcc").args(["debugged.c", placement, "-o", "debugged"]).ok();
        assert_eq!(lab.command("./debugged").ok().out, "xxxx\n".repeat(4));
        let out = lab.record("--device off", "./debugged").ok().out;
        let hits: Vec<_> = out.lines().map(str::as_bytes).collect();
        assert!(!out.contains('!') && hits.len() == 4 && hits.iter().all(|hits| hits[0] == b'x'), "{out}");
        // A debugger stops after the frame has been set up.
        assert_eq!([hits[0][2], hits[1][3]], [b'x'; 2], "{out}");
        assert_eq!(lab.calls().len(), 16);
    }
}
