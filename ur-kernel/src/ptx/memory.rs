//! The statements that use memory, and those that are not known, which may.

use super::compute::Operands;
use super::statements::{Statement, Token, parts};
use super::translator::Translator;
use super::types::Type;
use crate::ir::{Meeting, Op, Operand, Space, Way, element};

/// These use no memory, or none that other work can. Any other that is not followed may use any.
const HARMLESS: &str = "abs activemask add addc and bfe bfi bfind bmsk brev brkpt clz cnot copysign cos createpolicy cvt cvta \
    div dp2a dp4a elect ex2 fence fma fns getctarank griddepcontrol isspacep ldmatrix lg2 lop3 mad mad24 madc mapa match max mbarrier \
    membar min mma mov movmatrix mul mul24 nanosleep neg not or pmevent popc prefetch prefetchu prmt rcp redux rem rsqrt sad selp set \
    setmaxnreg setp shf shfl shl shr sin slct sqrt sub subc szext tanh testp vote xor";

impl<'a> Translator<'a> {
    fn address(&mut self, operand: &[Token<'a>], is_shared: bool) -> Option<Operand> {
        let address = (operand[0] == Token::Sign(b'[')).then(|| self.value(operand))?;
        Some(if is_shared { self.body.code.cast(address, Some(Space::Local)) } else { address })
    }

    /// Such as `f32`. Plain bits have the type that their registers are used with.
    fn element(&self, ty: Type, registers: &[&[Token]]) -> Option<&'static str> {
        let by_use = |register: &&[Token]| {
            if let [Token::Word(name)] = register { self.body.floats.get(name).copied() } else { None }
        };
        let is_float = if ty.letter == 'b' { registers.iter().find_map(by_use)?? } else { ty.letter == 'f' };
        Some(element(is_float, ty.size()))
    }

    fn load_or_store(&mut self, statement: &Statement<'_, 'a>) -> Option<Operands> {
        let (ty, is_load) = (statement.types().last()?, statement.name.starts_with("ld"));
        let has_result = is_load || statement.name == "atom";
        let address = self.address(statement.operands.get(usize::from(has_result))?, statement.has("shared"))?;
        let registers = match statement.name {
            _ if is_load => statement.results(),
            "atom" => parts(statement.operands.get(if statement.has("cas") { 3 } else { 2 })?),
            _ => parts(statement.operands.get(1)?),
        };
        let is_ordered = ["volatile", "relaxed", "acquire", "release"].iter().any(|word| statement.has(word));
        let way = match statement.name {
            _ if is_load => [Way::Read, Way::AtomicRead][usize::from(is_ordered)],
            "st" => [Way::Write, Way::AtomicWrite][usize::from(is_ordered)],
            _ if statement.has("exch") => Way::AtomicWrite,
            _ => Way::AtomicUpdate,
        };
        let count = Some(registers.len() as u32).filter(|&count| count <= 64)?;
        let place = self.body.code.place(address, count * ty.size(), way, self.element(ty, &registers));
        let pieces = (0..count).filter(|_| ty.is_integer()).map(|lane| (lane * ty.size(), ty.size()));
        if !is_load {
            let values = Operands::from_iter(registers.iter().map(|register| self.value(register)));
            self.body.code.store(place, pieces.zip(values));
            return Some(Operands::new());
        }
        let loaded = self.body.code.load(place, pieces).into_iter().zip(registers);
        let fill = |(value, register)| match self.width_of(register) > ty.bits {
            true => self.body.code.widen(value, ty.bits, ty.is_signed()),
            false => value,
        };
        Some(loaded.map(fill).collect())
    }

    /// A copy between global and local memory. It may say how many bytes it reads, and fills the rest with zeros.
    fn copy(&mut self, statement: &Statement<'_, 'a>) -> Option<()> {
        if ["commit_group", "wait_group", "wait_all", "mbarrier", "prefetch"]
            .contains(&statement.modifiers().find(|&word| word != "async" && word != "bulk")?)
        {
            return Some(());
        }
        let mut spaces = statement.modifiers().filter(|space| ["shared", "global"].contains(space));
        let [to, from, size, rest @ ..] = &statement.operands[..] else { return None };
        (!statement.has("tensor") && !statement.has("reduce") && !statement.has("cp_mask")).then_some(())?;
        let (to, from) =
            (self.address(to, spaces.next()? == "shared")?, self.address(from, spaces.next()? == "shared")?);
        let size = self.value(size);
        let size = self.body.code.widen(size, 32, false);
        let read =
            match rest.first().filter(|_| !statement.has("bulk")).map(|more| (self.width_of(more), self.value(more))) {
                Some((1, ignores)) => self.body.code.select(ignores, Operand::Number(0), size),
                Some((0 | 32, read)) => self.body.code.widen(read, 32, false),
                _ => size,
            };
        let code = &mut self.body.code;
        for (address, size, way) in [(from, read, Way::Read), (to, size, Way::Write)] {
            code.touch(crate::ir::MemoryOperand { size, ..code.place(address, 0, way, None) });
        }
        Some(())
    }

    /// The rows of a matrix that a warp loads or stores together. They are put down to its first work-item.
    fn matrix(&mut self, statement: &Statement<'_, 'a>) -> Option<()> {
        let is_load = statement.has("load");
        if !is_load && !statement.has("store") {
            return Some(());
        }
        let shape = statement.modifiers().find_map(|word| word.strip_prefix('m'))?;
        let [m, n, k] =
            <[u16; 3]>::try_from(shape.split(['n', 'k']).filter_map(|size| size.parse().ok()).collect::<Vec<_>>())
                .ok()?;
        let (rows, columns) = if statement.has("a") {
            (m, k)
        } else if statement.has("b") {
            (k, n)
        } else {
            (m, n)
        };
        let (count, width) = if statement.has("col") { (columns, rows) } else { (rows, columns) };
        let ty = statement.types().last().filter(|ty| ty.bits >= 8 && count <= 256)?;
        let start = self.address(statement.operands.get(usize::from(is_load))?, statement.has("shared"))?;
        let stride = statement.operands.get(2).map_or(Operand::Number(width.into()), |stride| self.value(stride));
        let (code, way) = (&mut self.body.code, if is_load { Way::Read } else { Way::Write });
        let (stride, lane) = (code.widen(stride, 32, false), code.in_sub_groups(Op::Rem));
        let is_first = code.with(Op::Equal, 64, lane, 0);
        code.when(is_first, |code| {
            (0..count).fold(start, |row, _| {
                code.touch(code.place(
                    row,
                    u32::from(width) * ty.size(),
                    way,
                    Some(element(ty.letter == 'f', ty.size())),
                ));
                code.index(row, stride, ty.size())
            })
        });
        Some(())
    }

    /// The values of its results, as far as they are known. `None` for a statement of another kind.
    pub fn access(&mut self, statement: &Statement<'_, 'a>) -> Option<Operands> {
        match statement.name {
            "ld" | "ldu" | "st" | "atom" | "red" if !statement.has("async") && !statement.has("bulk") => {
                return self.load_or_store(statement);
            }
            "cp" => self.copy(statement)?,
            "wmma" => self.matrix(statement)?,
            "bar" | "barrier" => {
                let is_wide = !statement.has("warp");
                let is_of_all = statement.operands.len() == 1 + 2 * usize::from(statement.has("red"));
                self.body
                    .code
                    .barrier(Meeting { is_wide, needs_all: is_wide && is_of_all && !statement.has("arrive") });
            }
            _ => return None,
        }
        Some(Operands::new())
    }

    /// A statement that is not followed. Returns the pointers that its results may be.
    pub fn unknown(&mut self, statement: &Statement<'_, 'a>) -> Vec<Operand> {
        if statement.name == "mbarrier" || statement.has("sync") {
            self.body.code.barrier(Meeting { is_wide: statement.name == "mbarrier", needs_all: false });
        }
        let is_harmless = HARMLESS.split_whitespace().any(|name| name == statement.name);
        if is_harmless && statement.types().next().is_some_and(|ty| !ty.is_integer()) {
            return Vec::new();
        }
        let operands = statement.operands.iter().skip(usize::from(is_harmless)).flat_map(|operand| operand.iter());
        let names: Vec<_> = operands.filter(|token| matches!(token, Token::Word(_))).collect();
        let values: Vec<_> = names.into_iter().map(|name| self.value(&[*name])).collect();
        if !is_harmless {
            self.body.code.unknown(statement.full_name, values.clone(), true);
        }
        values
    }
}
