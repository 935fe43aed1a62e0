import {expect, it} from 'vitest'
import {maskSecrets} from '../../../src/model/masking.js'

const apiVersion = 'cluster.x-k8s.io/v1beta2'

it("masks a map with a secret's name within a variable, and shows the rest", () => {
  const cluster = (login) => {
    const variables = [{name: 'registry', value: {host: 'localhost', credentials: {login}}}]
    const workers = {machineDeployments: [{name: 'md', variables: {overrides: variables}}]}
    return {apiVersion, kind: 'Cluster', spec: {topology: {variables, workers}}}
  }
  expect(maskSecrets(cluster('ann:hunter2'))).toEqual(cluster('***'))
})

it("masks a secret variable's default in a ClusterClass's status as in its spec", () => {
  const clusterClass = (password) => {
    const schemas = Object.entries({password, image: 'ubuntu'}).map(([name, value]) => ({
      name,
      schema: {openAPIV3Schema: {type: 'string', default: value}},
    }))
    const reported = schemas.map(({name, schema}) => ({name, definitions: [{from: 'inline', schema}]}))
    return {apiVersion, kind: 'ClusterClass', spec: {variables: schemas}, status: {variables: reported}}
  }
  expect(maskSecrets(clusterClass('hunter2'))).toEqual(clusterClass('***'))
})
