//! Reads an input on which the `history` target fails, and prints it as a shrunk trace.

use std::error::Error;
use std::io::{Read, stdin};

use alicorn_proptests::{Counterexample, History, run};

fn main() -> Result<(), Box<dyn Error>> {
    let mut input = Vec::new();
    stdin().read_to_end(&mut input)?;
    let history = History::from_bytes(&input);
    let failure = run(&history).err().ok_or("this history breaks nothing")?;
    let Counterexample { history, failure, .. } = Counterexample::new(&history, failure);
    failure.to_string().lines().for_each(|line| println!("# {line}"));
    println!("{history}");
    Ok(())
}
