import {spawnSync} from 'node:child_process'
import {cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {expect, it} from 'vitest'
import {ROOT} from '../support/upstream.js'

it('the linter refuses an import that points up the layers, or from a simulator to a reconciler', () => {
  const project = mkdtempSync(join(tmpdir(), 'capk-layers-'))
  const imports = [
    'model kube',
    'kube watch',
    'watch engine',
    'engine reconcilers',
    'reconcilers fleet',
    'sandbox reconcilers',
    'trace services',
    'trace apply',
    'fleet diagnose',
    'diagnose kube',
    'diagnose watch',
    'services print',
    'print tui',
    'tui cli',
  ]
  const allowed = ['cli print', 'engine watch', 'fleet reconcilers']
  cpSync(join(ROOT, 'biome.json'), join(project, 'biome.json'))
  for (const [from, to] of [...imports, ...allowed].map((pair) => pair.split(' '))) {
    mkdirSync(join(project, 'src', from), {recursive: true})
    writeFileSync(join(project, 'src', from, `${to}.ts`), `export {x} from '../${to}/x.js'\n`)
  }
  const {stdout} = spawnSync(
    join(ROOT, 'node_modules/.bin/biome'),
    ['lint', '--vcs-enabled=false', '--reporter=github'],
    {cwd: project, encoding: 'utf8'},
  )
  rmSync(project, {recursive: true})
  const refused = [...stdout.matchAll(/noRestrictedImports,file=.*src\/(\w+)\/(\w+)\.ts/g)].map(
    ([, from, to]) => `${from} ${to}`,
  )
  expect(refused.toSorted()).toEqual(imports.toSorted())
})
