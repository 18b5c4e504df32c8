#[derive(clap::Subcommand)]
pub enum Command {
    X,
}
pub fn run(_: &std::path::Path, _: Command) -> anyhow::Result<()> {
    Ok(())
}
