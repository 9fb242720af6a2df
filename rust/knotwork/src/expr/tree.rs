//! The expression tree, and the constructors that keep it within the engines' limits.

use std::collections::VecDeque;
use std::ops::{Add, Div, Mul, Sub};
use std::rc::Rc;

/// The most choices inside one another. Before version 3.46 SQLite's parser has a stack of 100
/// entries, of which each takes 5; the rest is for the columns and the user's own query.
const MAX_NESTING: usize = 6;
/// The arguments between which `exp` is finite and not zero. Beyond them PostgreSQL and Python
/// raise an error.
const EXP_RANGE: [f64; 2] = [-745.0, 709.78];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Engines disagree on what these make of a gap, so their arguments must have none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Max,
    Min,
    Exp,
}

/// A number, a gap or a class that depends on one row. Arithmetic on a gap gives a gap.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    /// NaN is a gap.
    Number(f64),
    /// The class at this position.
    Class(usize),
    /// The value of a numeric feature.
    Column(usize),
    /// The same, with the typical value in place of a gap.
    Filled(usize),
    /// Operands joined from left to right.
    Chain(Operator, Vec<Expr>),
    Call(Function, Vec<Expr>),
    Choice(Box<Choice>),
    /// The mean of the values whose conditions hold, or the number if none does.
    Mean(Vec<(Cond, Expr)>, f64),
    /// The class with the greatest of these scores; the first, if they tie.
    Best(Vec<Expr>),
    /// A part that a language with variables computes once, ahead of any choice.
    Shared(Rc<Expr>),
}

/// The value of the first arm whose condition holds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Choice {
    pub arms: VecDeque<(Cond, Expr)>,
    pub otherwise: Expr,
    /// The levels of choices in the arms, and this one.
    nesting: usize,
}

/// A question about one row. A comparison with a gap fails. Nothing negates a condition, so SQL's
/// unknown is as good as false.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cond {
    AtMost(Expr, f64),
    Above(Expr, f64),
    /// The feature has no value. An unseen level is a value.
    Gap(usize),
    Present(usize),
    /// The feature's level has one of these codes.
    Among(usize, Vec<usize>),
    /// It has none of them: it is another level, an unseen one or a gap.
    Outside(usize, Vec<usize>),
    All(Vec<Cond>),
    Any(Vec<Cond>),
}

impl Cond {
    pub const ALWAYS: Self = Self::All(Vec::new());
    pub const NEVER: Self = Self::Any(Vec::new());

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for part in parts {
            match part {
                Self::All(inner) => flat.extend(inner),
                _ if part == Self::NEVER => return part,
                _ => flat.push(part),
            }
        }
        if flat.len() == 1 { flat.remove(0) } else { Self::All(flat) }
    }

    pub fn or(self, other: Self) -> Self {
        match (self == Self::NEVER, other == Self::NEVER) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::Any(vec![self, other]),
        }
    }

    /// 1 where the condition holds, and 0 elsewhere.
    pub fn indicator(self) -> Expr {
        Expr::branch(self, 1.0.into(), 0.0.into())
    }
}

impl Expr {
    pub const GAP: Self = Self::Number(f64::NAN);

    fn chain(operator: Operator, mut operands: Vec<Self>, neutral: f64) -> Self {
        operands.retain(|operand| *operand != Self::Number(neutral));
        match operands.len() {
            0 => neutral.into(),
            1 => operands.remove(0),
            _ => Self::Chain(operator, operands),
        }
    }

    pub fn sum(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(Operator::Add, terms.into_iter().collect(), 0.0)
    }

    pub fn product(factors: impl IntoIterator<Item = Self>) -> Self {
        Self::chain(Operator::Multiply, factors.into_iter().collect(), 1.0)
    }

    /// The nearest value from `low` to `high`, either of which may be infinite.
    pub fn clamp(self, low: f64, high: f64) -> Self {
        if let Self::Number(number) = self {
            return number.max(low).min(high).into();
        }
        let hold = |value, function, limit: f64| match limit.is_finite() {
            true => Self::Call(function, vec![value, limit.into()]),
            false => value,
        };
        hold(hold(self, Function::Max, low), Function::Min, high)
    }

    /// The exponential, which stops just short of zero and of infinity.
    pub fn exp(self) -> Self {
        self.exp_within(EXP_RANGE)
    }

    pub fn exp_within(self, [low, high]: [f64; 2]) -> Self {
        Self::Call(Function::Exp, vec![self.clamp(low, high)])
    }

    pub fn shared(self) -> Self {
        match self {
            Self::Number(_) | Self::Column(_) | Self::Filled(_) | Self::Shared(_) => self,
            _ => Self::Shared(Rc::new(self)),
        }
    }

    /// The first class with the greatest of `shares`.
    pub fn likeliest(shares: &[f64]) -> Self {
        let better = |best: usize, at: usize| if shares[at] > shares[best] { at } else { best };
        Self::Class((0..shares.len()).fold(0, better))
    }

    /// `then` where `condition` holds, and `otherwise` elsewhere. A choice in `otherwise` grows by
    /// an arm, so a run of these is flat however long it is.
    pub fn branch(condition: Cond, then: Self, otherwise: Self) -> Self {
        if condition == Cond::ALWAYS {
            return then;
        }
        if condition == Cond::NEVER || then == otherwise {
            return otherwise;
        }
        let mut choice = match otherwise {
            Self::Choice(choice) => choice,
            otherwise => Box::new(Choice { arms: VecDeque::new(), otherwise, nesting: 1 }),
        };
        choice.nesting = choice.nesting.max(then.bulk().0 + 1).min(MAX_NESTING);
        match then {
            // Too deep to nest, so its arms come up a level and each repeats the condition.
            Self::Choice(inner) if inner.nesting == MAX_NESTING => {
                choice.arms.push_front((condition.clone(), inner.otherwise));
                for (own, value) in inner.arms.into_iter().rev() {
                    choice.arms.push_front((Cond::all([condition.clone(), own]), value));
                }
            }
            _ => choice.arms.push_front((condition, then)),
        }
        Self::Choice(choice)
    }

    /// One of two sides, whose conditions are each other's opposite. The smaller side is nested
    /// in the larger, so nesting grows at most with the logarithm of a tree's size.
    pub fn fork(mut sides: [(Cond, Self); 2]) -> Self {
        sides.sort_by_key(|(_, side)| side.bulk());
        let [(condition, smaller), (_, larger)] = sides;
        Self::branch(condition, smaller, larger)
    }

    /// The nesting of a choice, and the number of its arms.
    fn bulk(&self) -> (usize, usize) {
        match self {
            Self::Choice(choice) => (choice.nesting, choice.arms.len()),
            _ => (0, 0),
        }
    }
}

impl From<f64> for Expr {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $operator:ident, $neutral:literal) => {
        impl<T: Into<Expr>> $trait<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                match other.into() {
                    Self::Number($neutral) => self,
                    other => Self::Chain(Operator::$operator, vec![self, other]),
                }
            }
        }
    };
}
operator!(Add, add, Add, 0.0);
operator!(Sub, sub, Subtract, 0.0);
operator!(Mul, mul, Multiply, 1.0);
operator!(Div, div, Divide, 1.0);
