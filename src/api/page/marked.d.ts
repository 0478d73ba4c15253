// The part of marked that the page uses. CMake adds the module itself.

export interface Token {
  type: string;
  raw: string;
  text?: string;
  tokens?: Token[];
  depth?: number;
  lang?: string;
  href?: string;
  ordered?: boolean;
  start?: number;
  items?: Token[];
  header?: Token[];
  rows?: Token[][];
}

export function lexer(text: string): Token[];
