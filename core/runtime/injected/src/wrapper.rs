//! A function that stands in for a library's, and calls it.
#![allow(unsafe_code)]

use core::ffi::CStr;

use crate::layout::Word;
use crate::objects::Object;

/// The address of a library's function, all of whose arguments are integers or pointers.
pub struct Real(pub Word);

impl Real {
    pub const fn unknown() -> Self {
        Self(Word::zero())
    }

    pub fn resolve(&self, object: &Object, name: &CStr) -> Option<()> {
        object.resolve(name).map(|address| self.0.set(address))
    }

    /// # Safety
    /// It must have been resolved, and the arguments must suit it.
    #[inline(always)]
    pub unsafe fn call(&self, arguments: &[u64]) -> u64 {
        macro_rules! by_arity {
            ($([$($name:ident)*])*) => {
                match *arguments {
                    $([$($name),*] => {
                        type Function = unsafe extern "C" fn($($name: u64),*) -> u64;
                        // SAFETY: the caller's promise. Each such argument takes one word.
                        unsafe { core::mem::transmute::<u64, Function>(self.0.get())($($name),*) }
                    })*
                    _ => 0,
                }
            };
        }
        by_arity! {
            [] [a] [a b] [a b c] [a b c d] [a b c d e] [a b c d e f] [a b c d e f g]
            [a b c d e f g h] [a b c d e f g h i] [a b c d e f g h i j] [a b c d e f g h i j k]
            [a b c d e f g h i j k l] [a b c d e f g h i j k l m]
        }
    }
}

pub struct Wrapper {
    pub name: &'static str,
    pub real: &'static Real,
    pub function: *const (),
}

// SAFETY: the pointer is the address of a function.
unsafe impl Sync for Wrapper {}

/// Makes a [`Wrapper`]. The body has the arguments as an array, and the real function.
macro_rules! wrap {
    ($name:expr, [$($argument:ident)*], |$real:ident, $arguments:ident| $body:expr) => {{
        static REAL: $crate::wrapper::Real = $crate::wrapper::Real::unknown();
        extern "C" fn wrapper($($argument: u64),*) -> u64 {
            let ($real, $arguments) = (&REAL, &mut [$($argument),*]);
            $body
        }
        $crate::wrapper::Wrapper { name: $name, real: &REAL, function: wrapper as *const () }
    }};
}
pub(crate) use wrap;
