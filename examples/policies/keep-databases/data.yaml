database_types:
  - aws_db_instance
  - aws_dynamodb_table
  - aws_rds_cluster
  - azurerm_mssql_database
  - azurerm_postgresql_flexible_server
  - google_spanner_database
  - google_sql_database_instance
