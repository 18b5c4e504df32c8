// The imports of wit/plugin.wit that the SDK uses, as jco presents them. A function that fails throws an Error.

declare module "weirhouse:plugin/host@1.1.0" {
  export function count(name: string, amount: bigint): void;
  export function seedRandom(row: number): void;
  export function random(): bigint;
  export function suggestTable(output: string, engine: { tag: string; val?: unknown }, key: string[]): void;
}

declare module "weirhouse:plugin/files@1.1.0" {
  export function size(file: string): bigint;
  export function read(file: string, offset: bigint, length: number): Uint8Array;
  export function openTable(file: string, key: string, wanted: string[]): number;
  export function find(table: number, key: string): string | undefined;
}
