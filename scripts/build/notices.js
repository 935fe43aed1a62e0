import {readdirSync, readFileSync} from 'node:fs'
import {join} from 'node:path'

const LICENCE_FILE = /^(licen[cs]e|copying|notice)/i

function noticeOf(folder) {
  const {name, version, license} = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  const texts = readdirSync(folder)
    .filter((file) => LICENCE_FILE.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8').trim())
  return [`==== ${name} ${version}${license ? ` (${license})` : ''}`, ...texts].join('\n\n')
}

/** The licences of the libraries that these files belong to, which have to travel with the bundles. */
export function notices(root, files) {
  const folders = files.flatMap((file) => /^[^:]*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? [])
  const all = [...new Set(folders)].map((folder) => noticeOf(join(root, folder)))
  return `${[...new Set(all)].sort().join('\n\n')}\n`
}
