//! minijinja behind a C interface. `../template.cpp` declares these functions, and is their only caller.
//!
//! A pointer that is taken as a `Box` is consumed, and one that is taken as a reference is borrowed.

mod environment;
mod tojson;

use std::ffi::c_void;
use std::io::{self, Write};
use std::thread;

use minijinja::{Environment, Error, ErrorKind, Value};

const NAME: &str = "chat";
/// A template can nest lists one level deeper for each unit of fuel, and minijinja recurses to compare or to free them.
/// So it runs on a stack that is large enough for that. Only the pages that it touches take memory.
const STACK_PER_FUEL: usize = 256;
/// The compiler recurses on a chain of operators in the same way.
const STACK_TO_COMPILE: usize = 256 << 20;

/// Borrowed bytes.
#[repr(C)]
pub struct Text {
    data: *const u8,
    size: usize,
}

impl Text {
    fn of(text: &str) -> Text {
        Text { data: text.as_ptr(), size: text.len() }
    }

    fn read(&self) -> std::borrow::Cow<'_, str> {
        if self.size == 0 {
            return "".into();
        }
        // SAFETY: the caller's bytes outlive the call that they are given to.
        let bytes = unsafe { std::slice::from_raw_parts(self.data, self.size) };
        // The strict check is several times faster, and Hearth's text passes it.
        std::str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
    }
}

/// Appends text to a string of the caller's. False if that has no room for it.
#[repr(C)]
pub struct Sink {
    target: *mut c_void,
    append: extern "C" fn(*mut c_void, Text) -> bool,
}

// SAFETY: the caller waits while another thread writes to its sink.
unsafe impl Send for Sink {}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.append)(self.target, Text { data: bytes.as_ptr(), size: bytes.len() }) {
            Ok(bytes.len())
        } else {
            Err(io::ErrorKind::FileTooLarge.into())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work` on a stack of this size. If it fails or panics, says why in `errors`.
fn attempt<T: Send>(
    stack: usize,
    errors: Sink,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, ErrorKind> {
    let failure = |detail: String| Error::new(ErrorKind::InvalidOperation, detail);
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(stack).spawn_scoped(scope, work);
        let worker = worker.map_err(|error| failure(format!("no thread can be started for it: {error}")))?;
        worker.join().map_err(|_| failure("the template engine failed".to_owned()))?
    })
    .map_err(|error| {
        (errors.append)(errors.target, Text::of(&describe(&error)));
        error.kind()
    })
}

fn describe(error: &Error) -> String {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it takes more steps, memory or output than a template may".to_owned(),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    error.line().map_or(cause.clone(), |line| format!("line {line}: {cause}"))
}

/// `names` gets the name of each variable that the template reads and does not set, with a line break after it.
#[no_mangle]
pub extern "C" fn minijinja_compile(source: Text, mut names: Sink, errors: Sink) -> Option<Box<Environment<'static>>> {
    let source = source.read().into_owned();
    attempt(STACK_TO_COMPILE, errors, move || {
        let mut environment = environment::like_transformers()?;
        environment.add_template_owned(NAME, source)?;
        for name in environment.get_template(NAME)?.undeclared_variables(false) {
            writeln!(names, "{name}").map_err(|_| ErrorKind::WriteFailure)?;
        }
        Ok(Box::new(environment))
    })
    .ok()
}

#[no_mangle]
pub extern "C" fn minijinja_free_template(_: Box<Environment<'static>>) {}

#[repr(u8)]
pub enum Outcome {
    Done,
    Failed,
    OutOfFuel,
}

#[no_mangle]
pub extern "C" fn minijinja_render(
    template: &Environment<'static>,
    variables: &Value,
    fuel: u64,
    out: Sink,
    errors: Sink,
) -> Outcome {
    let rendered = attempt(fuel as usize * STACK_PER_FUEL, errors, || {
        let mut environment = template.clone();
        environment.set_fuel(Some(fuel));
        environment.get_template(NAME)?.render_captured_to(variables.clone(), out).map(|_| ())
    });
    match rendered {
        Ok(()) => Outcome::Done,
        Err(ErrorKind::OutOfFuel) => Outcome::OutOfFuel,
        Err(_) => Outcome::Failed,
    }
}

#[no_mangle]
pub extern "C" fn minijinja_none() -> Box<Value> {
    Box::new(Value::from(()))
}

#[no_mangle]
pub extern "C" fn minijinja_bool(value: bool) -> Box<Value> {
    Box::new(value.into())
}

#[no_mangle]
pub extern "C" fn minijinja_signed(value: i64) -> Box<Value> {
    Box::new(value.into())
}

#[no_mangle]
pub extern "C" fn minijinja_unsigned(value: u64) -> Box<Value> {
    Box::new(value.into())
}

#[no_mangle]
pub extern "C" fn minijinja_real(value: f64) -> Box<Value> {
    Box::new(value.into())
}

/// minijinja has no integer beyond 128 bits, so the digits of such a one are given as text.
#[no_mangle]
pub extern "C" fn minijinja_digits(digits: Text) -> Box<Value> {
    let digits = digits.read();
    Box::new(digits.parse::<i128>().map_or_else(|_| Value::from(&*digits), Value::from))
}

#[no_mangle]
pub extern "C" fn minijinja_text(text: Text) -> Box<Value> {
    Box::new(Value::from(&*text.read()))
}

/// A function of one text. `apply` is given `argument`, that text, and a sink for its result.
#[no_mangle]
pub extern "C" fn minijinja_function(apply: extern "C" fn(i64, Text, Sink), argument: i64) -> Box<Value> {
    extern "C" fn push(target: *mut c_void, text: Text) -> bool {
        // SAFETY: the target is `result` below.
        unsafe { &mut *target.cast::<String>() }.push_str(&text.read());
        true
    }
    Box::new(Value::from_function(move |text: &str| {
        let mut result = String::new();
        apply(argument, Text::of(text), Sink { target: (&raw mut result).cast(), append: push });
        result
    }))
}

/// # Safety
/// `items` points to `count` values, or `count` is zero.
unsafe fn borrowed<'a, T>(items: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        &[]
    } else {
        std::slice::from_raw_parts(items, count)
    }
}

/// # Safety
/// As for `borrowed`.
#[no_mangle]
pub unsafe extern "C" fn minijinja_list(items: *const &Value, count: usize) -> Box<Value> {
    Box::new(borrowed(items, count).iter().map(|&item| item.clone()).collect::<Vec<_>>().into())
}

#[repr(C)]
pub struct Member<'a> {
    key: Text,
    value: &'a Value,
}

/// # Safety
/// As for `borrowed`.
#[no_mangle]
pub unsafe extern "C" fn minijinja_map(members: *const Member, count: usize) -> Box<Value> {
    let pairs = borrowed(members, count).iter().map(|member| (Value::from(&*member.key.read()), member.value.clone()));
    Box::new(Value::from_pairs(pairs))
}

#[no_mangle]
pub extern "C" fn minijinja_copy(value: &Value) -> Box<Value> {
    Box::new(value.clone())
}

#[no_mangle]
pub extern "C" fn minijinja_free_value(_: Box<Value>) {}
