//! Each macro expands to code that compiles only if the items are as listed. None of that code runs.

/// Stands for an argument.
pub fn any<T>() -> T {
    panic!("this is only compiled")
}

/// `-> yields T` is a result that iterates over `T`.
macro_rules! functions {
    ($($($name:ident)::+ ($($argument:ty),*) -> yields $item:ty;)*) => {$(
        const _: fn() = || {
            let _: Option<$item> = $($name)::+($(crate::macros::any::<$argument>()),*).next();
        };
    )*};
    ($($($name:ident)::+ ($($argument:ty),*) -> $result:ty;)*) => {$(
        const _: fn() = || {
            let _: $result = $($name)::+($(crate::macros::any::<$argument>()),*);
        };
    )*};
}

macro_rules! constants {
    ($($($name:ident)::+ : $type:ty;)*) => {$(const _: $type = $($name)::+;)*};
}

macro_rules! traits {
    ($($($type:ty),*: $($bound:path),*;)*) => {$(
        const _: fn() = || {
            fn implements<T: $($bound +)*>() {}
            $(implements::<$type>();)*
        };
    )*};
}

/// These may gain fields.
macro_rules! open_structs {
    ($($type:path { $($field:tt: $of:ty),* })*) => {$(
        const _: fn(&$type) = |it| { $(let _: &$of = &it.$field;)* };
    )*};
}

/// A program can build these, so they may gain no field.
macro_rules! closed_structs {
    ($($($name:ident)::+ { $($field:tt: $of:ty),* })*) => {$(
        const _: fn() -> $($name)::+ = || $($name)::+ { $($field: crate::macros::any::<$of>()),* };
    )*};
}

/// These may gain variants.
macro_rules! open_enums {
    ($($type:path { $($variant:ident $(($($item:ty),*))? $({ $($field:ident: $of:ty),* })?),* })*) => {$(
        const _: () = {
            type It = $type;
            $(const _: fn() -> It = || It::$variant
                $(($(crate::macros::any::<$item>()),*))?
                $({ $($field: crate::macros::any::<$of>()),* })?;)*
        };
    )*};
}

/// A program can match these without `_`, so they may gain no variant.
macro_rules! closed_enums {
    ($($type:path { $($variant:ident $(($($item:ty),*))? $({ $($field:ident: $of:ty),* })?),* })*) => {$(
        open_enums! { $type { $($variant $(($($item),*))? $({ $($field: $of),* })?),* } }
        const _: fn(&$type) = |it| {
            type It = $type;
            match it { $(It::$variant { .. } => {})* }
        };
    )*};
}
